"""Fourier transforms and complex numbers in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["fft", "ifft", "rfft", "ihfft"], "torch.fft.{name}(x, {n}, {axis}, {norm!r})")
table.bind_all(["irfft", "hfft"], "torch.fft.{name}(x, {length}, {axis}, {norm!r})")
table.bind_all(["fft2", "ifft2", "fftn", "ifftn", "rfft2", "rfftn"], "torch.fft.{name}(x, norm={norm!r})")
table.bind_all(["irfft2", "irfftn"], "torch.fft.{name}(x, {lengths}, norm={norm!r})")
table.bind_all(["fftshift", "ifftshift"], "torch.fft.{name}(x, {axes})")
table.bind("stft", "torch.stft(x, {n_fft}, {hop}, window=window, center={center}, return_complex=True)")
table.bind_all(["real", "imag", "conj", "angle", "view_as_real", "view_as_complex"], "torch.{name}(x)")
table.bind_all(["complex", "polar"], "torch.{name}(x, y)")
