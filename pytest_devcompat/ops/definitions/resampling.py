"""Interpolation and grid sampling."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, select, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    AXES,
    STRIDED,
    call_of_one_input,
    choose_channels_last,
    choose_strided,
    image_shape,
    variants,
)
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

LINEAR_NAMES = {1: "linear", 2: "bilinear", 3: "trilinear"}
GRID_COORDINATES = np.arange(-48, 49) / 32
"""They go from -1.5 to 1.5, so some points lie outside the image. Every dtype holds them exactly."""
LARGEST_SAMPLED_IMAGE = 21
"""In a larger image, all of those coordinates could lie on the borders between pixels."""
CLEARANCE = 0.1
"""A grid point stays this many pixels away from each place where its value or its gradient jumps."""


def _choose_size(choices: Choices, name: str, axis: str, low: int, high: int, long_widths: tuple[int, ...]) -> int:
    """Only the width can be long, so that a case stays small."""
    return choices.size(f"{name}_{axis}", low, high, long_widths if axis == "w" else ())


# Interpolation


def build_interpolate(choices: Choices, fill: Fill) -> Call:
    attrs = _choose_method(choices)
    scale = choices.pick("scale_factor", (0, 2.0, 0.5, 1.5))
    # The choice 0 means that the call gives the output's size, and no scale factor.
    attrs.scale = scale if scale else None
    input_sizes = []
    output_sizes = []
    for axis in AXES[attrs.rank]:
        input_size, output_size = _choose_sizes(choices, attrs, axis)
        input_sizes.append(input_size)
        output_sizes.append(output_size)
    attrs.size = tuple(output_sizes)
    attrs.channels_last = choose_channels_last(choices)
    batch = choices.size("batch", 1, 2)
    channels = choices.size("channels", 1, 3)
    x = fill.values(image_shape(batch, channels, input_sizes, attrs.channels_last))
    call = call_of_one_input(choices, x, attrs)
    call.facts = {"one_output_pixel": 1 in output_sizes, "one_input_pixel": 1 in input_sizes}
    return call


def _choose_method(choices: Choices) -> Attributes:
    method = choices.pick("how", ("nearest", "linear", "bicubic", "area"))
    rank = 2 if method == "bicubic" else choices.pick("spatial_axes", (2, 1, 3))
    attrs = Attributes(rank=rank, how=method, align_corners=None, as_tensorflow=False)
    if method == "linear":
        attrs.how = LINEAR_NAMES[rank]
    if method in ("linear", "bicubic"):
        attrs.align_corners = choices.flag("align_corners")
    if method == "bicubic" and not attrs.align_corners:
        # TensorFlow's cubic has another coefficient, and it leaves out the pixels beyond the border.
        attrs.as_tensorflow = choices.convention("bicubic_as_tensorflow", False)
    attrs.cubic = -0.5 if attrs.as_tensorflow else -0.75
    return attrs


def _choose_sizes(choices: Choices, attrs: Attributes, axis: str) -> tuple[int, int]:
    """The size of one axis in the input and in the output."""
    input_size = _choose_size(choices, "size", axis, 1, 3 if attrs.rank == 3 else 5, long_widths=(16, 17))
    if attrs.scale is not None:
        # Frameworks differ in what a scale factor means if the output's size must be rounded, so we avoid that.
        if attrs.scale in (0.5, 1.5) and input_size % 2 == 1:
            input_size += 1
        return input_size, int(input_size * attrs.scale)
    output_size = choices.size(f"output_{axis}", 1, 4 if attrs.rank == 3 else 8)
    while attrs.how == "nearest" and not _nearest_is_clear(input_size, output_size):
        output_size += 1
    return input_size, output_size


def _nearest_is_clear(input_size: int, output_size: int) -> bool:
    """Whether each usual way to compute the source pixels in floating point agrees with exact arithmetic."""
    exact = np.arange(output_size) * input_size // output_size
    for dtype in (np.float32, np.float64):
        outputs: Array = np.arange(output_size, dtype=dtype)
        by_product = outputs * (dtype(input_size) / dtype(output_size))
        by_quotient = outputs / (dtype(output_size) / dtype(input_size))
        if (np.floor(by_product) != exact).any() or (np.floor(by_quotient) != exact).any():
            return False
    return True


def interpolate(attrs: Attributes, x: Bounded) -> Bounded:
    """Each method works on one axis at a time, as a product with a matrix of weights."""
    first_axis = 1 if attrs.channels_last else 2
    for axis, output_size in enumerate(attrs.size, first_axis):
        weights = _weights(attrs, x.shape[axis], output_size)
        x = (x.move_axis(axis, -1) @ weights.move_axis(0, 1)).move_axis(-1, axis)
    return x


def _weights(attrs: Attributes, input_size: int, output_size: int) -> Bounded:
    """A matrix with a row for each output pixel and a column for each input pixel."""
    input_pixels = np.arange(input_size)
    if attrs.how == "nearest":
        sources = np.arange(output_size) * input_size // output_size
        return Bounded.constant(sources[:, None] == input_pixels)
    if attrs.how == "area":
        areas = windows.adaptive(input_size, output_size)
        in_area = ((areas.positions[..., None] == input_pixels) & areas.inside[..., None]).any(1)
        return Bounded.constant(in_area) / in_area.sum(1, keepdims=True)
    return _polynomial_weights(attrs, input_size, output_size)


def _polynomial_weights(attrs: Attributes, input_size: int, output_size: int) -> Bounded:
    """The weights of linear and cubic interpolation. A tap is an input pixel near the centre of an output pixel."""
    centres = _centres(attrs, input_size, output_size)[:, None]
    # The outermost taps have no weight. They may get some in a kernel that rounds a centre across a pixel.
    taps = np.floor(centres) + np.arange(-2, 4)
    distances = np.abs(taps - centres)
    if attrs.how == "bicubic":
        radius = 2
        weights = _cubic(distances, attrs.cubic)
    else:
        radius = 1
        weights = np.maximum(1 - distances, 0)
    if attrs.as_tensorflow:
        weights = np.where((taps >= 0) & (taps < input_size), weights, 0.0)
        weights /= weights.sum(1, keepdims=True)

    # The rounding of a centre moves each of its weights. The polynomial's own roundings grow with the radius.
    is_in_reach = distances <= radius
    errors = np.where(is_in_reach, np.abs(centres) + radius**2, 0.0)
    variances = np.where(is_in_reach, centres**2 + radius**2, 0.0)

    # A tap beyond the border reads the pixel at the border.
    reads_pixel = np.clip(taps, 0, input_size - 1)[..., None] == np.arange(input_size)

    def by_pixel(by_tap: Array) -> Array:
        return np.where(reads_pixel, by_tap[..., None], 0.0).sum(1)

    return Bounded(by_pixel(weights), by_pixel(errors), variance=by_pixel(variances))


def _centres(attrs: Attributes, input_size: int, output_size: int) -> Array:
    """Where the centre of each output pixel lies in the input."""
    outputs = np.arange(output_size)
    if attrs.align_corners:
        return outputs * (input_size - 1) / max(output_size - 1, 1)
    return (outputs + 0.5) * input_size / output_size - 0.5


def _cubic(d: Array, a: float) -> Array:
    """Keys' cubic convolution kernel with the coefficient `a`, at the distances `d`."""
    inner = ((a + 2) * d - (a + 3)) * d**2 + 1
    outer = (((d - 5) * d + 8) * d - 4) * a
    return np.select([d <= 1, d < 2], [inner, outer], default=0.0)


# Grid sampling


def build_grid_sample(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        how=choices.pick("how", ("bilinear", "nearest")),
        align_corners=choices.flag("align_corners"),
        padding=choices.pick("padding", ("zeros", "border", "reflection")),
    )
    axes = AXES[choices.pick("spatial_axes", (2, 3))]
    batch = choices.size("batch", 1, 2)
    channels = choices.size("channels", 1, 3)
    sizes = [choices.size(f"size_{axis}", 2, 5, limit=LARGEST_SAMPLED_IMAGE) for axis in axes]
    output_sizes = [_choose_size(choices, "output", axis, 1, 3, long_widths=(17,)) for axis in axes]
    # A grid lists the coordinates of a point from the last axis to the first.
    coordinates = []
    for size in reversed(sizes):
        coordinates.append(fill.random.choice(_clear_coordinates(attrs, size), (batch, *output_sizes)))
    inputs = {"x": fill.values((batch, channels, *sizes)), "grid": fill.rounded(np.stack(coordinates, -1))}
    trainable = ("x", "grid") if attrs.how == "bilinear" else ("x",)
    return Call(inputs, attrs, trainable, strided=choose_strided(choices, inputs))


def _clear_coordinates(attrs: Attributes, size: int) -> Array:
    """The coordinates that are near neither the centre of a pixel nor the border between two pixels."""
    half_pixels = 2 * _in_pixels(attrs, Bounded.constant(GRID_COORDINATES), size).value
    return GRID_COORDINATES[np.abs(half_pixels - np.rint(half_pixels)) > 2 * CLEARANCE]


@dataclass(frozen=True)
class Tap:
    """For each point of a grid, one pixel along one axis that it reads, and the weight of that pixel."""

    pixel: Array
    weight: Bounded


def grid_sample(attrs: Attributes, x: Bounded, grid: Bounded) -> Bounded:
    batch, channels, *sizes = x.shape
    taps_by_axis = []
    for axis, size in enumerate(sizes):
        places = _in_pixels(attrs, grid[..., -1 - axis], size)
        places = _with_padding(attrs, places, size).reshape((batch, 1, -1))
        taps_by_axis.append(_taps(attrs, places))
    terms = [_weighted_corner(x, corner) for corner in itertools.product(*taps_by_axis)]
    return stack(terms).sum(0).reshape((batch, channels, *grid.shape[1:-1]))


def _in_pixels(attrs: Attributes, coordinates: Bounded, size: int) -> Bounded:
    if attrs.align_corners:
        return (coordinates + 1) * (size - 1) / 2
    return ((coordinates + 1) * size - 1) / 2


def _with_padding(attrs: Attributes, places: Bounded, size: int) -> Bounded:
    """Moves each place that lies outside the image to the place that it reads from."""
    if attrs.padding == "zeros":
        return places
    if attrs.padding == "reflection":
        start = 0 if attrs.align_corners else -0.5
        span = size - 1 if attrs.align_corners else size
        reflections = np.floor((places.value - start) / span)
        offset = places - (start + reflections * span)
        places = select(reflections % 2 == 0, offset, span - offset) + start
    is_outside = (places.value < 0) | (places.value > size - 1)
    return select(is_outside, np.clip(places.value, 0, size - 1), places)


def _taps(attrs: Attributes, places: Bounded) -> list[Tap]:
    if attrs.how == "nearest":
        return [Tap(np.rint(places.value).astype(int), Bounded.constant(np.ones(places.shape)))]
    below = np.floor(places.value).astype(int)
    above = below + 1
    return [Tap(below, above - places), Tap(above, places - below)]


def _weighted_corner(x: Bounded, corner: tuple[Tap, ...]) -> Bounded:
    """`corner` has one tap for each axis. A corner outside the image gives 0."""
    batch, channels, *sizes = x.shape
    pixels = [tap.pixel for tap in corner]
    inside_by_axis = [(pixel >= 0) & (pixel < size) for pixel, size in zip(pixels, sizes, strict=True)]
    plane_starts = np.arange(batch * channels).reshape(batch, channels, 1) * math.prod(sizes)
    positions = plane_starts + np.ravel_multi_index(pixels, sizes, mode="clip")
    term = x.take(positions).where(np.all(inside_by_axis, axis=0))
    for tap in corner:
        term = term * tap.weight
    return term


# Affine grids


def build_affine_grid(choices: Choices, fill: Fill) -> Call:
    """`x` holds an affine matrix for each sample."""
    rank = choices.pick("spatial_axes", (2, 3))
    sizes = [_choose_size(choices, "size", axis, 2, 5, long_widths=(17,)) for axis in AXES[rank]]
    batch = choices.size("batch", 1, 3)
    attrs = Attributes(size=(batch, 1, *sizes), align_corners=choices.flag("align_corners"))
    return Call({"x": fill.values((batch, rank, rank + 1))}, attrs)


def affine_grid(attrs: Attributes, x: Bounded) -> Bounded:
    batch, _, *sizes = attrs.size
    lines = []
    for size in sizes:
        extent = 1 if attrs.align_corners else (size - 1) / size
        lines.append(np.linspace(-1, 1, size) * extent)
    # Each point is a row of homogeneous coordinates, such as (w, h, 1).
    coordinates = [*reversed(np.meshgrid(*lines, indexing="ij")), np.ones(sizes)]
    rows: Array = np.stack(coordinates, -1).reshape(-1, len(coordinates))
    # A kernel computes each coordinate from numbers of size 1, in about two roundings.
    points = Bounded(rows, error=np.full(rows.shape, 2.0))
    return (points @ x.move_axis(1, 2)).reshape((batch, *sizes, len(sizes)))


# Ops

OPS = [
    Op(
        "interpolate",
        title="interpolation",
        suite="resampling",
        build=build_interpolate,
        reference=interpolate,
        variants=variants(
            Variant("linear_aligned", {"how": "linear", "align_corners": True}),
            Variant("linear", {"how": "linear", "align_corners": False}),
            Variant("nearest", {"how": "nearest"}),
            Variant("bicubic", {"how": "bicubic"}),
            Variant("area", {"how": "area"}),
            Variant("channels_last", {"layout": "channels_last"}),
            STRIDED,
            base={"layout": "channels_first", "how": ("nearest", "linear")},
        ),
        deployed_by_default=True,
    ),
    Op(
        "grid_sample",
        title="grid sampling",
        suite="resampling",
        build=build_grid_sample,
        reference=grid_sample,
        variants=variants(Variant("bilinear", {"how": "bilinear"}), Variant("nearest", {"how": "nearest"}), STRIDED),
    ),
    Op("affine_grid", "an affine grid", "resampling", build_affine_grid, affine_grid, variants("any_shape")),
]
