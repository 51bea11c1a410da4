"""A few steps of each optimizer along given gradients."""

import pytest


@pytest.mark.devcompat_cells("optimizers", "*")
def test_optimizers(devcompat_cell):
    """The weight ends where the documented formula puts it."""
    devcompat_cell.assert_supported()
