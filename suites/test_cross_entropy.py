"""Softmax and its losses, through each API that the framework offers."""

import pytest


@pytest.mark.devcompat_cells("cross_entropy", "*softmax")
def test_softmax(devcompat_cell):
    """Along any axis, with logits that overflow a plain `exp`, and with masked ones."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("cross_entropy", "cross_entropy")
def test_cross_entropy(devcompat_cell):
    """Dense and sparse labels of each dtype, reductions, ignored labels, weights, smoothing and images."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("cross_entropy", "nll_loss")
def test_negative_log_likelihood(devcompat_cell):
    """The same options, on log probabilities."""
    devcompat_cell.assert_supported()
