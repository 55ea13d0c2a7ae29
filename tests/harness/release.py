"""The code of earlier releases. Put its folder in PYTHONPATH to run it."""

import subprocess

import pytest

from tests.harness.service import ROOT

COMMITS = {1: "bca1d1c", 2: "dd1d500"}  # By the format that each stored.


def unpack_release(format, folder):
    archive = subprocess.run(["git", "archive", COMMITS[format]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this needs a clone with the project's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
