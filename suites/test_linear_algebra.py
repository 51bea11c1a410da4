"""Products of matrices and vectors, einsum and attention."""

import pytest


@pytest.mark.devcompat_cells("linear_algebra", "*")
def test_linear_algebra(devcompat_cell):
    """No term is dropped, at sizes around the widths of vector units too."""
    devcompat_cell.assert_supported()
