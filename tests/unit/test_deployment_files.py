"""The files for Compose and Kubernetes agree with reelq, and with Kubernetes's own schema."""

from collections import Counter

import kubernetes_validate
import pytest
import yaml

from reelq.settings import Settings
from tests.harness.service import ROOT

MANIFESTS = list(yaml.safe_load_all((ROOT / "examples/kubernetes.yaml").read_text()))


def test_compose_passes_on_every_setting_that_the_image_does_not_fix():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    fixed = {"data", "host", "port", "redis_url"}
    wanted = {f"REELQ_{name.upper()}" for name in Settings.model_fields.keys() - fixed}
    for name in ("web", "worker", "scheduler"):
        passed = {entry.partition("=")[0] for entry in services[name]["environment"]}
        assert {each for each in passed if each.startswith("REELQ_")} == wanted
        assert {"healthcheck", "mem_limit"} <= services[name].keys()


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: each["metadata"]["name"])
def test_the_manifests_fit_the_schema_of_kubernetes(manifest):
    kubernetes_validate.validate(manifest, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            manifest | {"spec": manifest["spec"] | {"typo": 1}}, "1.34", strict=True
        )


def test_a_service_named_reelq_does_not_set_the_port(monkeypatch):
    monkeypatch.delenv("PORT", raising=False)
    for value, port in {"tcp://10.0.0.1:80": 8000, "9000": 9000}.items():
        monkeypatch.setenv("REELQ_PORT", value)
        assert Settings().port == port


def test_every_python_gets_the_libraries_that_are_tested():
    """`deprecated` only words warnings."""
    pins = [
        (ROOT / f"requirements{kind}.txt").read_text().splitlines() for kind in ("", "-captions")
    ]
    names = [Counter(line.partition("==")[0] for line in lines) for lines in pins]
    assert {name for each in names for name, count in each.items() if count > 1} <= {"deprecated"}
