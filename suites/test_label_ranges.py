"""Sparse labels and indices at and beyond the ends of their range."""

import pytest


@pytest.mark.devcompat_cells("label_ranges", "*")
def test_label_range(devcompat_cell):
    """The first class, the last and the ignore value give the right loss. Any other label is refused with an error."""
    devcompat_cell.assert_supported()
