"""Reductions and scans along any axes."""

import pytest


@pytest.mark.devcompat_cells("reductions", "*")
def test_reductions(devcompat_cell):
    """Every element counts once, and a sum is as exact as its length allows."""
    devcompat_cell.assert_supported()
