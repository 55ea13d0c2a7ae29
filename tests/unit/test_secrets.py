import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from reelq.cli.main import main
from reelq.settings import Settings, settings


@pytest.mark.parametrize("name", ["token", "secret"])
@pytest.mark.parametrize("blank", [" ", "\n", "\t \u00a0"])
def test_a_blank_variable_stops_the_start(configure, name, blank):
    configure(**{name: blank})
    with pytest.raises(SystemExit, match=f"{name}: is blank"):
        settings()


@pytest.mark.parametrize("content", [None, "", " \n", "\ufeff", "\0" * 49])
def test_those_who_start_together_agree_on_a_fresh_token(configure, content):
    configure(token="", secret="")
    file = settings().folder() / "token"
    if content is not None:
        file.write_text(content)
    with ThreadPoolExecutor(16) as pool:
        [token] = set(pool.map(lambda chosen: chosen.api_token, [Settings() for _ in range(16)]))
    assert (len(token), file.read_text()) == (48, f"{token}\n")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_token_file_that_holds_a_token_is_left_alone(configure):
    configure(token="")
    file = settings().folder() / "token"
    file.write_text("mine\r\n")
    assert (settings().api_token, file.read_bytes()) == ("mine", b"mine\r\n")


def test_the_webhook_secret_is_printed_only_where_reelq_has_run(configure):
    configure(token="")
    refused = CliRunner().invoke(main, ["secret"])
    assert (refused.exit_code, refused.stdout, settings().data.exists()) == (1, "", False)
    assert "same --data" in refused.stderr
    in_use = settings().webhook_secret
    assert CliRunner().invoke(main, ["secret"]).stdout == f"{in_use}\n"
