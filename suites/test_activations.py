"""Activation functions, also where a plain `exp` would overflow."""

import pytest


@pytest.mark.devcompat_cells("activations", "*")
def test_activations(devcompat_cell):
    """Values and gradients are right. At a corner the gradient is the kernel's choice."""
    devcompat_cell.assert_supported()
