"""Interpolation and grid sampling."""

from __future__ import annotations

import itertools
import math

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, select, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import STRIDED, choose_strided, variants
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
GRID_STEPS = np.arange(-48, 49) / 32
CLEARANCE = 0.1
"""In pixels, from each place where a sample's value or gradient jumps."""


def _nearest_is_clear(size: int, count: int) -> bool:
    """Whether the usual ways to round the scale all pick the pixels that exact arithmetic picks."""
    exact = np.arange(count) * size // count
    for kind in (np.float32, np.float64):
        places: Array = np.arange(count, dtype=kind)
        for found in (places * (kind(size) / kind(count)), places / (kind(count) / kind(size))):
            if (np.floor(found) != exact).any():
                return False
    return True


def build_interpolate(c: Choices, fill: Fill) -> Call:
    how = c.pick("how", ("nearest", "linear", "bicubic", "area"))
    a = Attributes(rank=2 if how == "bicubic" else c.pick("spatial_axes", (2, 1, 3)))
    a.how = LINEAR[a.rank] if how == "linear" else how
    a.align_corners = c.flag("align_corners") if how in ("linear", "bicubic") else None
    # TensorFlow's has another constant, and leaves out the taps beyond the border.
    a.as_tensorflow = how == "bicubic" and not a.align_corners and c.convention("bicubic_as_tensorflow", False)
    a.cubic = -0.5 if a.as_tensorflow else -0.75
    a.scale = c.pick("scale_factor", (0, 2.0, 0.5, 1.5)) or None
    sizes: list[int] = []
    a.size = ()
    for axis in "dhw"[3 - a.rank :]:
        size = c.size(f"size_{axis}", 1, 3 if a.rank == 3 else 5, (16, 17) * (axis == "w"))
        # Frameworks differ in what a scale factor means where the output's size is rounded.
        size += size % 2 if a.scale in (0.5, 1.5) else 0
        count = int(size * a.scale) if a.scale else c.size(f"output_{axis}", 1, 4 if a.rank == 3 else 8)
        while how == "nearest" and not a.scale and not _nearest_is_clear(size, count):
            count += 1
        sizes, a.size = [*sizes, size], (*a.size, count)
    a.channels_last = c.pick("layout", ("channels_first", "channels_last")) == "channels_last"
    batch, channels = c.size("batch", 1, 2), c.size("channels", 1, 3)
    inputs = {"x": fill.values((batch, *sizes, channels) if a.channels_last else (batch, channels, *sizes))}
    facts = {"one_output_pixel": 1 in a.size, "one_input_pixel": 1 in sizes}
    return Call(inputs, a, strided=choose_strided(c, inputs), facts=facts)


def _weights(a: Attributes, size: int, count: int) -> Bounded:
    """A row for each output pixel."""
    outputs = np.arange(count)
    if a.how == "nearest":
        return Bounded.constant((outputs * size // count)[:, None] == np.arange(size))
    if a.how == "area":
        found = windows.adaptive(size, count)
        inside = ((found.positions[..., None] == np.arange(size)) & found.inside[..., None]).any(1)
        return Bounded.constant(inside) / inside.sum(1, keepdims=True)
    centres = outputs * (size - 1) / max(count - 1, 1) if a.align_corners else (outputs + 0.5) * size / count - 0.5
    # One more tap on each side has no weight, but may get some when a centre is rounded across a pixel.
    taps = np.floor(centres)[:, None] + np.arange(-2, 4)
    gaps = np.abs(taps - centres[:, None])
    if a.how == "bicubic":
        inner, outer = (
            ((a.cubic + 2) * gaps - (a.cubic + 3)) * gaps**2 + 1,
            (((gaps - 5) * gaps + 8) * gaps - 4) * a.cubic,
        )
        shares, reach = np.where(gaps <= 1, inner, outer * (gaps < 2)), 2
    else:
        shares, reach = np.maximum(1 - gaps, 0), 1
    if a.as_tensorflow:
        shares = shares * ((taps >= 0) & (taps < size))
        shares /= shares.sum(1, keepdims=True)
    pixels = np.clip(taps, 0, size - 1)[..., None] == np.arange(size)
    error = (gaps <= reach) * (np.abs(centres[:, None]) + reach**2)
    weights, errors = shares[..., None] * pixels, error[..., None] * pixels
    # A centre's rounding moves each weight, and the polynomial's own roundings are of the size of `reach`.
    variance = (gaps <= reach) * (centres[:, None] ** 2 + reach**2)
    return Bounded(weights.sum(1), errors.sum(1), variance=(variance[..., None] * pixels).sum(1))


def interpolate(a: Attributes, x: Bounded) -> Bounded:
    for axis, count in enumerate(a.size, 1 if a.channels_last else 2):
        weights = _weights(a, x.shape[axis], count).move_axis(0, 1)
        x = (x.move_axis(axis, -1) @ weights).move_axis(-1, axis)
    return x


def _in_pixels(a: Attributes, grid: Bounded, size: int) -> Bounded:
    return (grid + 1) * (size - 1) / 2 if a.align_corners else ((grid + 1) * size - 1) / 2


def build_grid_sample(c: Choices, fill: Fill) -> Call:
    a = Attributes(how=c.pick("how", ("bilinear", "nearest")), align_corners=c.flag("align_corners"))
    a.padding = c.pick("padding", ("zeros", "border", "reflection"))
    axes = "dhw"[3 - c.pick("spatial_axes", (2, 3)) :]
    batch, channels = c.size("batch", 1, 2), c.size("channels", 1, 3)
    sizes = [c.size(f"size_{axis}", 2, 5) for axis in axes]
    points = (batch, *(c.size(f"output_{axis}", 1, 3, (17,) * (axis == "w")) for axis in axes))
    coordinates = []
    for size in reversed(sizes):
        halves = 2 * _in_pixels(a, Bounded.constant(GRID_STEPS), size).value
        coordinates.append(fill.random.choice(GRID_STEPS[np.abs(halves - np.rint(halves)) > 2 * CLEARANCE], points))
    inputs = {"x": fill.values((batch, channels, *sizes)), "grid": fill.rounded(np.stack(coordinates, -1))}
    return Call(inputs, a, ("x", "grid") if a.how == "bilinear" else ("x",), choose_strided(c, inputs))


def _padded(a: Attributes, places: Bounded, size: int) -> Bounded:
    if a.padding == "reflection":
        low, span = (0, size - 1) if a.align_corners else (-0.5, size)
        turns = np.floor((places.value - low) / span)
        rest = places - (low + turns * span)
        places = select(turns % 2 == 0, rest, span - rest) + low
    if a.padding == "zeros":
        return places
    return select((places.value < 0) | (places.value > size - 1), np.clip(places.value, 0, size - 1), places)


def grid_sample(a: Attributes, x: Bounded, grid: Bounded) -> Bounded:
    batch, channels, *sizes = x.shape
    taps = []
    for axis, size in enumerate(sizes):
        places = _padded(a, _in_pixels(a, grid[..., -1 - axis], size), size).reshape((batch, 1, -1))
        low = np.floor(places.value).astype(int)
        nearest = [(np.rint(places.value).astype(int), Bounded.constant(np.ones(low.shape)))]
        taps.append([(low, low + 1 - places), (low + 1, places - low)] if a.how == "bilinear" else nearest)
    terms, planes = [], np.arange(batch * channels).reshape(batch, channels, 1) * math.prod(sizes)
    for corner in itertools.product(*taps):
        pixels = [pixel for pixel, _ in corner]
        inside = np.all([(pixel >= 0) & (pixel < size) for pixel, size in zip(pixels, sizes, strict=True)], 0)
        term = x.take(planes + np.ravel_multi_index(pixels, sizes, "clip")).where(inside)
        for _, share in corner:
            term = term * share
        terms.append(term)
    return stack(terms).sum(0).reshape((batch, channels, *grid.shape[1:-1]))


def build_affine_grid(c: Choices, fill: Fill) -> Call:
    axes = "dhw"[3 - c.pick("spatial_axes", (2, 3)) :]
    sizes = [c.size(f"size_{axis}", 2, 5, (17,) * (axis == "w")) for axis in axes]
    a = Attributes(size=(c.size("batch", 1, 3), 1, *sizes), align_corners=c.flag("align_corners"))
    return Call({"x": fill.values((a.size[0], len(axes), len(axes) + 1))}, a)


def affine_grid(a: Attributes, x: Bounded) -> Bounded:
    sizes = a.size[2:]
    lines = [np.linspace(-1, 1, n) * (1 if a.align_corners else (n - 1) / n) for n in sizes]
    points: Array = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1).reshape(
        -1, len(sizes) + 1
    )
    return (Bounded(points, np.full(points.shape, 2.0)) @ x.move_axis(1, 2)).reshape((a.size[0], *sizes, len(sizes)))


_INTERPOLATIONS = variants(
    Variant("linear_aligned", {"how": "linear", "align_corners": True}),
    Variant("linear", {"how": "linear", "align_corners": False}),
    *(Variant(how, {"how": how}) for how in ("nearest", "bicubic", "area")),
    Variant("channels_last", {"layout": "channels_last"}),
    STRIDED,
    base={"layout": "channels_first", "how": ("nearest", "linear")},
)
_SAMPLINGS = variants(*(Variant(how, {"how": how}) for how in ("bilinear", "nearest")), STRIDED)

OPS = [
    Op(
        "interpolate",
        "interpolation",
        "resampling",
        build_interpolate,
        interpolate,
        _INTERPOLATIONS,
        deployed_by_default=True,
    ),
    Op("grid_sample", "grid sampling", "resampling", build_grid_sample, grid_sample, _SAMPLINGS),
    Op("affine_grid", "an affine grid", "resampling", build_affine_grid, affine_grid, variants("any_shape")),
]
