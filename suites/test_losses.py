"""Losses for regression, binary labels, ranking, embeddings and sequences."""

import pytest


@pytest.mark.devcompat_cells("losses", "*")
def test_losses(devcompat_cell):
    """Each reduction gives the documented value and its gradient."""
    devcompat_cell.assert_supported()
