"""Small whole models, trained for three steps."""

import pytest


@pytest.mark.devcompat_cells("models", "*")
def test_models(devcompat_cell):
    """Each loss and each trained weight agrees with the reference."""
    devcompat_cell.assert_supported()
