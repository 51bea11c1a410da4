"""Tensors that are made from a shape or a rule."""

import pytest


@pytest.mark.devcompat_cells("creation", "*")
def test_creation(devcompat_cell):
    """Each element has the value that the rule gives it."""
    devcompat_cell.assert_supported()
