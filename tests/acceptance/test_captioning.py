"""Captions from real speech, by a real model."""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from reelq.packaging import captions, phrasing
from tests.harness import media, speech, viewer
from tests.harness.servers import http_server
from tests.harness.service import BIN, REELQ, TOKEN, Service, environment, send, until

pytestmark = pytest.mark.skipif(not speech.READINGS.exists(), reason="needs pocketsphinx-testdata")
MODEL = {"speech_model": "openai/whisper-tiny", "models": BIN.parent / "models"}
CHORDS = (
    "aevalsrc=(sin(2*PI*t*110*(3+floor(2*sin(2*t))))+sin(2*PI*t*330))*exp(4*(floor(t)-t))/4:s=16000"
)
SHOWN = "v => [...v.textTracks].find(t => t.mode === 'showing')?.activeCues?.[0]?.text"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), allow_hosts="127.0.0.1", **MODEL) as running:
        yield running


def lecture(folder, times):
    """Ten seconds of music, and then the readings so many times. Gives the file and their places."""
    placed = speech.write(folder / "speech.wav", [*speech.readings()] * times, pause=2.5)
    inputs = f"-f lavfi -i {CHORDS}:d=10 -i {folder}/speech.wav {media.pattern(rate=2, seconds=10)}"
    media.ffmpeg(
        f"{inputs} -filter_complex [0][1]concat=v=0:a=1 {media.X264} -c:a flac", folder / "in.mkv"
    )
    return folder / "in.mkv", [
        each._replace(start=each.start + 10, end=each.end + 10) for each in placed
    ]


def transcribers(service):
    found = []
    for process in service.processes():
        with suppress(psutil.Error):
            found += [process] if "transcribe" in process.cmdline() else []
    return found


def captioned(service, video_id):
    def has_ended(video):
        return video["profile_states"]["web-captions"]["state"] in ("finished", "failed")

    video = service.when(video_id, has_ended, 300)
    assert video["profile_states"]["web-captions"]["error"] is None
    return video


def tracks(video):
    return [file for file in video["outputs"] if file["role"] == "captions"]


@pytest.fixture(scope="module")
def made(service, tmp_path_factory):
    """One of its two parts is frozen until the other is done, and then dies with its worker."""

    def parts_done():
        outputs = service.record(video_id)["outputs"]
        return outputs[service.output_id(video_id, "web-captions")]["speech"]["heard"]

    source, readings = lecture(tmp_path_factory.mktemp("lecture"), 2)
    with http_server(lambda exchange: exchange.reply(200)) as site:
        profile = '{"captions": "auto", "dash": true, "clip_start": 1}'
        video_id = service.upload(source, profile=profile, webhook_url=site.url)
        frozen = until(lambda: transcribers(service), 300)[0]
        send([frozen], signal.SIGSTOP)
        meanwhile, before = service.get(video_id), until(parts_done)
        send([frozen.parent().parent(), frozen], signal.SIGKILL)
        video = captioned(service, video_id)
        until(lambda: any(b"video.captioned" in exchange.body for exchange in site.seen))
    return SimpleNamespace(
        video=video, readings=readings, meanwhile=meanwhile, before=before, after=parts_done()
    )


def test_the_video_does_not_wait_and_a_kill_loses_one_part(made):
    assert (made.meanwhile["state"], tracks(made.meanwhile)) == ("finished", [])
    assert (len(made.before), len(made.after)) == (1, 2)
    assert made.before.items() < made.after.items()


def test_the_words_and_their_times_are_right_and_music_gives_none(made):
    [track] = tracks(made.video)
    assert (track["language"], track["label"], track["automatic"]) == (
        "en",
        "English (automatic)",
        True,
    )
    cues, counted = captions.parse(media.fetch(track["url"]).text), 0
    for start, end, text in made.readings:  # The clip starts a second into the source.
        own = [cue for cue in cues if start - 2 < cue.start < end - 1]
        assert (own[0].start, own[-1].end) == pytest.approx((start - 1, end - 1), abs=0.5)
        assert speech.error_rate(text, " ".join(map(phrasing.plain, own))) < 0.5
        counted += len(own)
    assert counted == len(cues)
    transcript = media.fetch(made.video["transcript_url"]).text
    assert speech.error_rate(" ".join(each.text for each in made.readings), transcript) < 0.25
    for manifest in ("hls_url", "dash_url"):
        assert "English (automatic)" in media.fetch(made.video[manifest]).text


def test_search_leads_to_the_moment_where_the_caption_shows_and_is_corrected(page, service, made):
    def found(words):
        return service.json("GET", "/api/videos", params={"search": words})["videos"]

    [video] = until(lambda: found("Rather SELFISH"))
    assert made.readings[2].start - 1.5 < video["said"]["time"] < made.readings[2].end - 1
    assert found("elfish") == []
    page.goto(f"{service.url}/?token={TOKEN}")
    page.get_by_role("searchbox").fill("young man")
    page.keyboard.press("Enter")
    expect(page.locator(".card q")).to_contain_text("young man")
    page.locator(".card a").click()
    assert "young man" in until(lambda: page.locator("video").evaluate(SHOWN))

    page.get_by_role("tab", name="Captions").click()
    page.get_by_role("button", name="Correct English").click()
    number = until(
        lambda: page.locator(".cues textarea").evaluate_all(
            "all => all.findIndex(f => f.value.includes('young man')) + 1"
        )
    )
    page.locator(".cues textarea").nth(number - 1).fill("<script>A zebra & its kin")
    assert viewer.violations(page) == []
    page.get_by_role("button", name="Save corrections").click()
    until(lambda: page.locator("video").evaluate(SHOWN) == "&lt;script&gt;A zebra &amp; its kin")
    field = page.locator(".cues textarea").nth(number - 1)
    field.fill("A zebra, corrected twice")
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("link", name="Videos").click()
    page.get_by_role("button", name="Save corrections").click()
    [video] = until(lambda: found("zebra twice"))
    assert [(each["label"], each["automatic"]) for each in tracks(video)] == [("English", False)]


@pytest.mark.long
def test_the_command_captions_a_library_and_leaves_what_has_captions(service, tmp_path, clip):
    spoken, own, silent = (
        service.convert(f, name="library") for f in (lecture(tmp_path, 1)[0], clip, clip)
    )
    service.add_captions(own["id"], "de")
    done = service.cli("captions", "--search", "library", "--wait")
    assert done.stdout == "2 queued, 0 under way, 1 done already.\nCaptions: 2 finished.\n"
    assert "No speech was found" in done.stderr
    assert [len(tracks(service.get(video["id"]))) for video in (spoken, own, silent)] == [1, 1, 0]
    assert service.cli("captions", "--search", "library").stdout.startswith("0 queued")

    service.json("PUT", f"/api/videos/{spoken['id']}/source", files={"file": clip.read_bytes()})
    service.when(spoken["id"], lambda video: not video["revision"])
    assert tracks(captioned(service, spoken["id"])) == [], "those of the old source are gone"
    until(lambda: not service.traces_of(".npz", "words.json"))


@pytest.mark.long
def test_automatic_captions_follow_a_video_through_its_changes(service, tmp_path):
    def after(what, **request):
        service.json("PUT", f"/api/videos/{video_id}/{what}", **request)
        service.when(video_id, lambda video: not video["revision"])
        video = service.when(video_id, is_at_rest, 300)
        return list(video["profile_states"]), media.fetch(video["transcript_url"]).text

    def is_at_rest(video):
        return {each["state"] for each in video["profile_states"].values()} == {"finished"}

    source = lecture(tmp_path, 1)[0]
    video_id = service.convert(source, profile='{"captions": "auto"}')["id"]
    names, whole = after("profiles", json={"profile": {"av1": True, "name": "new"}})
    assert (names, "young man" in whole) == (["new", "new-av1", "new-captions"], True)
    for profile in ("audio", "web"):
        assert after("profiles", json={"profile": profile}) == ([profile], whole)
    names, text = after("source", files={"file": source.read_bytes()})
    assert (names, "young man" in text) == (["web", "web-captions"], True)
    _, text = after("profiles", json={"profile": {"clip_start": 26}})
    assert ("young man" in text, "selfish" in text) == (False, True)


@pytest.mark.long
def test_a_language_that_the_model_lacks_is_refused(service, tmp_path):
    video = service.convert(lecture(tmp_path, 1)[0])
    path = f"/api/videos/{video['id']}/captions"
    service.cli("speech-model", check=True)
    for language in ("tlh", "yue"):  # Only later models know Cantonese.
        reply = service.call("POST", path, json={"generate": True, "language": language})
        assert reply.json()["error"]["code"] == "unsupported_language"
    service.json("POST", path, json={"generate": True, "language": "en-GB"})
    assert [each["language"] for each in tracks(captioned(service, video["id"]))] == ["en-GB"]


IN_A_NAMESPACE = """
import fcntl, socket, struct, subprocess, sys

def strays():
    '''Packets that found no route, and those for a name server on loopback.'''
    rows = [line.split() for line in open("/proc/net/snmp")]
    counts = {name: n for names, ns in zip(rows[::2], rows[1::2]) for name, n in zip(names, ns)}
    return int(counts["OutNoRoutes"]) + int(counts["NoPorts"])

socket.socket().connect_ex(("127.0.0.1", 9))  # Loopback is still down, so this must be counted.
before = strays()
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))  # It brings loopback up.
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(before, strays())
"""


def test_making_captions_contacts_no_other_host_and_leaves_no_id(made, tmp_path):
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("this needs a network namespace")
    speech.write(tmp_path / "in.wav", [next(speech.readings())], pause=0)
    (tmp_path / "own.toml").write_text('[spoken]\nextends = "audio"\ncaptions = "en"')
    (home := tmp_path / "home").mkdir()
    convert = [
        *REELQ,
        "convert",
        "in.wav",
        "-o",
        "out",
        "--profile",
        "spoken",
    ]
    env = {
        name: v
        for name, v in environment(HOME=home, profiles="own.toml", **MODEL).items()
        if not re.search("TELEMETRY|XDG", name)
    }
    done = subprocess.run(
        [*alone, sys.executable, "-c", IN_A_NAMESPACE, *convert],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["1", "1"], done.stderr
    assert (
        len(list(tmp_path.glob("out/**/*-auto.vtt"))),
        [f for f in home.rglob("*") if f.is_file()],
    ) == (1, [])


def cues_of(service, file, **profile):
    options = json.dumps({"extends": "audio", "name": "web", "captions": "auto", **profile})
    video = captioned(service, service.upload(file, profile=options))
    [track] = tracks(video)
    return track["language"], captions.parse(media.fetch(track["url"]).text), video["warnings"]


def text_of(cues):
    return " ".join(map(phrasing.plain, cues))


@pytest.mark.long
def test_each_passage_is_in_its_own_language_and_the_track_in_that_of_most(service, tmp_path):
    foreign = speech.spanish()
    first, second, *rest = speech.readings()
    placed = speech.write(tmp_path / "in.wav", [foreign, first, second, foreign, *rest], pause=0.6)
    language, cues, warnings = cues_of(service, tmp_path / "in.wav")
    assert (language, warnings) == ("en", [])
    for passage in (placed[:1], placed[1:3], placed[3:4], placed[4:]):
        start, end = passage[0].start + 0.5, passage[-1].end - 0.5
        own = text_of(cue for cue in cues if cue.start < end and cue.end > start)
        assert speech.error_rate(" ".join(each.text for each in passage), own) < 0.5, own


@pytest.mark.long
def test_speech_over_music_with_one_channel_inverted_is_whole_and_on_time(service, tmp_path):
    [(start, _, text)] = speech.write(tmp_path / "speech.wav", [next(speech.readings())], pause=12)
    mix = "[0]volume=0.15,pan=stereo|c0=c0|c1=c0[a];[1]pan=stereo|c0=c0|c1=-1*c0[b];[a][b]amix"
    inputs = f"-f lavfi -i {CHORDS}:d=25 -i {tmp_path}/speech.wav"
    media.ffmpeg(f"{inputs} -filter_complex {mix}", tmp_path / "in.wav")
    _, cues, _ = cues_of(service, tmp_path / "in.wav")
    assert cues[0].start == pytest.approx(start, abs=0.5)
    assert speech.error_rate(text, text_of(cues)) < 0.4
