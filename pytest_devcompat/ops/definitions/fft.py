"""Fourier transforms. Every one is made of the complex transform along one axis, `transformed`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, concatenate
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import MATRICES, WITH_AXES, choose_axis, choose_shape, variants
from pytest_devcompat.ops.complex_values import Complex
from pytest_devcompat.ops.dtypes import COMPLEX, COMPLEX_OF
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op
from pytest_devcompat.worker.compare import as_pairs

NORMS = ("backward", "ortho", "forward")
ROUNDINGS_OF_A_STAGE = 2
"""A fast transform of length n has about log2(n) stages. A prime length takes three transforms of twice its length."""
REALS = tuple(COMPLEX_OF)


# References


def _unscaled(pairs: Bounded, axis: int, inverse: bool) -> Bounded:
    """The plain sums along `axis`, which is counted from the start. The last axis of `pairs` holds the two parts."""
    numbers = pairs.value[..., 0] + 1j * pairs.value[..., 1]
    length = numbers.shape[axis]
    result = np.fft.ifft(numbers, axis=axis) * length if inverse else np.fft.fft(numbers, axis=axis)

    def root_of_squares(values: Any) -> Any:
        return np.sqrt(np.square(values).sum((axis, -1), keepdims=True))

    # Every input reaches every output with a factor of size 1, so errors add up as in a random walk. The partial sums
    # of a constant signal are as large as the largest output, though, and their roundings reach the other outputs too.
    sizes = root_of_squares(pairs.value) + np.abs(result).max(axis, keepdims=True)[..., None] / 4
    error = root_of_squares(pairs.error) + ROUNDINGS_OF_A_STAGE * math.log2(2 * length) * sizes
    parents = [(pairs, lambda grad: _unscaled(grad, axis, not inverse))]
    return Bounded(as_pairs(result), np.broadcast_to(error, pairs.shape), False, parents)


def transformed(x: Complex, axis: int, inverse: bool, norm: str) -> Complex:
    length = x.shape[axis]
    result = _unscaled(x.pairs(), axis % len(x.shape), inverse)
    if norm == "ortho":
        result = result / math.sqrt(length)
    elif inverse == (norm == "backward"):
        result = result / length
    return Complex.of_pairs(result)


def _along(x: Complex, indices: Any, axis: int) -> Complex:
    return x.rearranged(lambda positions: positions.take(indices, axis))


def _resized(x: Complex, length: int, axis: int) -> Complex:
    """Cuts the axis, or pads it with zeros."""
    missing = length - x.shape[axis]
    if missing <= 0:
        return _along(x, np.arange(length), axis)
    shape = list(x.shape)
    shape[axis] = missing
    return x.each_part(lambda part: concatenate([part, Bounded.constant(np.zeros(shape))], axis))


def complex_transform(attrs: Attributes, x: Complex | Bounded, inverse: bool) -> Complex:
    result = Complex.of(x)
    if attrs.n:
        result = _resized(result, attrs.n, attrs.axis)
    for axis in attrs.axes:
        result = transformed(result, axis, inverse, attrs.norm)
    return result


def half_spectrum(attrs: Attributes, x: Bounded, inverse: bool = False) -> Complex:
    """The spectrum of a real signal is symmetric, so its second half is left out."""
    spectrum = complex_transform(attrs, x, inverse)
    last = attrs.axes[-1]
    return _along(spectrum, np.arange(spectrum.shape[last] // 2 + 1), last)


def real_signal(attrs: Attributes, x: Complex, inverse: bool = True) -> Bounded:
    """Completes a half spectrum to `attrs.length` frequencies by its symmetry, and transforms it."""
    *other_axes, last = attrs.axes
    for axis in other_axes:
        x = transformed(x, axis, inverse, attrs.norm)
    frequencies = np.arange(attrs.length)
    is_mirrored = frequencies > attrs.length // 2
    whole = _along(x, np.where(is_mirrored, attrs.length - frequencies, frequencies), last)
    signs = np.where(is_mirrored, -1.0, 1.0).reshape([-1] + [1] * (len(x.shape) - 1 - last % len(x.shape)))
    return transformed(Complex(whole.real, whole.imag * signs), last, inverse, attrs.norm).real


def stft(attrs: Attributes, x: Bounded, window: Bounded) -> Complex:
    """The axes of the result are batch, frequency and frame."""
    positions = x.positions()
    if attrs.center:
        positions = np.pad(positions, [(0, 0), (attrs.n_fft // 2, attrs.n_fft // 2)], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(positions, attrs.n_fft, axis=1)[:, :: attrs.hop]
    windowed = (x.take(frames) * window).move_axis(1, 2)
    return half_spectrum(Attributes(n=None, axes=(1,), norm="backward"), windowed)


# Cases


def _choose_transform(choices: Choices, axis_count: int | None) -> tuple[list[int], Attributes]:
    """`axis_count` is how many axes are transformed. None stands for all of them."""
    ranks = {1: WITH_AXES, 2: MATRICES, None: (2, 1, 3)}[axis_count]
    shape = choose_shape(choices, ranks, may_be_empty=False)
    attrs = Attributes(norm=choices.pick("norm", NORMS), n=None, axis=-1)
    if axis_count == 1:
        attrs.axis = choose_axis(choices, len(shape))
        attrs.axes = (attrs.axis,)
    else:
        attrs.axes = tuple(range(-(axis_count or len(shape)), 0))
    return shape, attrs


def build_signal(choices: Choices, fill: Fill, axis_count: int | None) -> Call:
    shape, attrs = _choose_transform(choices, axis_count)
    if axis_count == 1:
        length = shape[attrs.axis]
        lengths = {"none": None, "padded": length + 3, "cut": max(1, length - 1)}
        attrs.n = lengths[choices.pick("resizing", tuple(lengths))]
    return Call({"x": fill.values(shape)}, attrs)


def build_half_spectrum(choices: Choices, fill: Fill, axis_count: int | None) -> Call:
    shape, attrs = _choose_transform(choices, axis_count)
    last = attrs.axes[-1]
    shape[last] += 1
    attrs.length = 2 * (shape[last] - 1) + choices.flag("odd_length")
    attrs.lengths = (*(shape[axis] for axis in attrs.axes[:-1]), attrs.length)
    x = fill.values(shape)
    # A real signal has no imaginary part at frequency 0 and at the middle one. Libraries differ in what they make of
    # one that is there, so these frequencies are left empty.
    np.moveaxis(x, last, -1)[..., [0, -1]] = 0
    return Call({"x": x}, attrs)


def build_stft(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        n_fft=choices.pick("n_fft", (8, 16, 10, 64)),
        hop=choices.pick("hop", (4, 1, 3)),
        center=choices.flag("center"),
    )
    samples = attrs.n_fft + choices.size("size", 0, 9, (33,))
    x = fill.values((choices.size("batch", 1, 3), samples))
    return Call({"x": x, "window": fill.positive([attrs.n_fft])}, attrs)


def build_shift(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    axes = None if choices.flag("every_axis") else (choose_axis(choices, len(shape)),)
    return Call({"x": fill.values(shape)}, Attributes(axes=axes))


def _shift(function: Callable[..., Any]) -> Callable[[Attributes, Bounded], Bounded]:
    return lambda attrs, x: x.rearranged(lambda positions: function(positions, attrs.axes))


# Ops


def _op(name: str, build: Builder, reference: Callable[..., Any], dtypes: Sequence[str], is_free: bool = True) -> Op:
    return Op(
        name,
        title=name,
        suite="fft",
        build=build,
        reference=reference,
        variants=variants("any_shape"),
        dtypes=dtypes,
        modes=("eager", "graph"),
        has_free_values=is_free,
        complex_reference=reference,
    )


def _of_signal(name: str, axis_count: int | None, reference: Callable[..., Any], dtypes: Sequence[str]) -> Op:
    return _op(name, partial(build_signal, axis_count=axis_count), reference, dtypes)


def _of_half_spectrum(name: str, axis_count: int | None, inverse: bool = True) -> Op:
    build = partial(build_half_spectrum, axis_count=axis_count)
    return _op(name, build, partial(real_signal, inverse=inverse), COMPLEX, is_free=False)


_FORWARD = partial(complex_transform, inverse=False)
_INVERSE = partial(complex_transform, inverse=True)

OPS = [
    _of_signal("fft", 1, _FORWARD, (*COMPLEX, "float32")),
    _of_signal("ifft", 1, _INVERSE, COMPLEX),
    _of_signal("fft2", 2, _FORWARD, COMPLEX),
    _of_signal("ifft2", 2, _INVERSE, COMPLEX),
    _of_signal("fftn", None, _FORWARD, COMPLEX),
    _of_signal("ifftn", None, _INVERSE, COMPLEX),
    _of_signal("rfft", 1, half_spectrum, REALS),
    _of_signal("rfft2", 2, half_spectrum, REALS),
    _of_signal("rfftn", None, half_spectrum, REALS),
    _of_signal("ihfft", 1, partial(half_spectrum, inverse=True), REALS),
    _of_half_spectrum("irfft", 1),
    _of_half_spectrum("irfft2", 2),
    _of_half_spectrum("irfftn", None),
    _of_half_spectrum("hfft", 1, inverse=False),
    _op("stft", build_stft, stft, REALS),
    _op("fftshift", build_shift, _shift(np.fft.fftshift), REALS),
    _op("ifftshift", build_shift, _shift(np.fft.ifftshift), REALS),
]
