"""Cases that repeat another with a small difference are left to `scripts/test -m long`."""

import pytest


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)
