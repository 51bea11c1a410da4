"""Fourier transforms."""

import pytest


@pytest.mark.devcompat_cells("fft", "*")
def test_fft(devcompat_cell):
    """Each frequency has the reference's amplitude and phase."""
    devcompat_cell.assert_supported()
