"""Sorting, top-k, unique elements, searching and counting."""

import pytest


@pytest.mark.devcompat_cells("sorting", "*")
def test_sorting(devcompat_cell):
    """Values and indices agree. Equal elements may come in any order."""
    devcompat_cell.assert_supported()
