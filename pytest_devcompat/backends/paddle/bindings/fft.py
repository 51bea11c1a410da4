"""Fourier transforms and complex numbers in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["fft", "ifft", "rfft", "ihfft"], "paddle.fft.{name}(x, {n}, {axis}, {norm!r})")
table.bind_all(["irfft", "hfft"], "paddle.fft.{name}(x, {length}, {axis}, {norm!r})")
table.bind_all(["fft2", "ifft2", "fftn", "ifftn", "rfft2", "rfftn"], "paddle.fft.{name}(x, norm={norm!r})")
table.bind_all(["irfft2", "irfftn"], "paddle.fft.{name}(x, {lengths}, norm={norm!r})")
table.bind_all(["fftshift", "ifftshift"], "paddle.fft.{name}(x, {axes})")
table.bind("stft", "paddle.signal.stft(x, {n_fft}, {hop}, window=window, center={center})")
table.bind_all(["real", "imag", "conj", "angle"], "paddle.{name}(x)")
table.bind_each(view_as_real="paddle.as_real(x)", view_as_complex="paddle.as_complex(x)")
table.bind_all(["complex", "polar"], "paddle.{name}(x, y)")
