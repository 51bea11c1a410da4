"""Random ops."""

import pytest


@pytest.mark.devcompat_cells("random", "*")
def test_random(devcompat_cell):
    """Two calls have the right quantiles and mean, and nothing in common."""
    devcompat_cell.assert_supported()
