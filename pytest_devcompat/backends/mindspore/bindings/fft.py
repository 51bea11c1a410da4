"""Fourier transforms and complex numbers in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["fft", "ifft", "rfft", "ihfft"], "ops.{name}(x, {n}, {axis}, {norm!r})")
table.bind_all(["irfft", "hfft"], "ops.{name}(x, {length}, {axis}, {norm!r})")
table.bind_all(["fft2", "ifft2", "fftn", "ifftn", "rfft2", "rfftn"], "ops.{name}(x, norm={norm!r})")
table.bind_all(["irfft2", "irfftn"], "ops.{name}(x, {lengths}, norm={norm!r})")
table.bind_all(["fftshift", "ifftshift"], "ops.{name}(x, {axes})")
table.bind("stft", "ops.stft(x, {n_fft}, {hop}, window=window, center={center}, return_complex=True)")
table.bind_all(["real", "imag", "conj", "angle", "view_as_real"], "ops.{name}(x)")
table.bind("complex", "ops.Complex()(x, y)")
table.bind("polar", "ops.polar(x, y)")
