"""Views, joins, splits and padding."""

import pytest


@pytest.mark.devcompat_cells("views", "*")
def test_views(devcompat_cell):
    """Each element lands in its place unchanged, also from a view that is not contiguous."""
    devcompat_cell.assert_supported()
