"""Interpolation and grid sampling."""

import pytest


@pytest.mark.devcompat_cells("resampling", "*")
def test_resampling(devcompat_cell):
    """Each output takes its share of the right pixels, with and without aligned corners."""
    devcompat_cell.assert_supported()
