"""Normalisation over a batch, a layer, groups, instances and channels."""

import pytest


@pytest.mark.devcompat_cells("normalisation", "*")
def test_normalisation(devcompat_cell):
    """Statistics are taken over the right axes, and their gradients flow back."""
    devcompat_cell.assert_supported()
