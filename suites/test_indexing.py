"""Reading and writing by index or mask. Indices out of range are in `test_label_ranges.py`."""

import pytest


@pytest.mark.devcompat_cells("indexing", "*")
def test_indexing(devcompat_cell):
    """The right elements move, and a repeated index adds up its gradients."""
    devcompat_cell.assert_supported()
