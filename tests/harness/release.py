"""The code of the release that stored format 1. Put its folder in PYTHONPATH to run it."""

import subprocess

import pytest

from tests.harness.service import ROOT


def unpack_first_release(folder):
    archive = subprocess.run(["git", "archive", "bca1d1c"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this needs a clone with the project's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
