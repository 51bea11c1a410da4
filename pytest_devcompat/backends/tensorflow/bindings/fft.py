"""Fourier transforms and complex numbers in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

# TensorFlow transforms only the last axes, and has no argument for the scaling.
PLAIN = {"norm": "backward", "axis": -1, "resizing": "none"}
for op, function in {"fft": "fft", "ifft": "ifft", "fft2": "fft2d", "ifft2": "ifft2d", "rfft2": "rfft2d"}.items():
    table.bind(op, f"tf.signal.{function}(x)", limits=PLAIN)
table.bind("rfft", "tf.signal.rfft(x)", limits=PLAIN)
table.bind("irfft", "tf.signal.irfft(x, {lengths})", limits=PLAIN)
table.bind("irfft2", "tf.signal.irfft2d(x, {lengths})", limits=PLAIN)
table.bind_all(["fftshift", "ifftshift"], "tf.signal.{name}(x, {axes})")
table.bind_all(["real", "imag", "conj", "angle"], "tf.math.{name}(x)")
table.bind("complex", "tf.complex(x, y)")
