"""Further pooling, activations and recurrent cells."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    WITH_AXES,
    choose_axis,
    choose_channels_last,
    choose_shape,
    image_shape,
    variants,
)
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.definitions.distributions import between
from pytest_devcompat.ops.definitions.random_ops import COUNTS
from pytest_devcompat.ops.definitions.recurrent import CELLS
from pytest_devcompat.ops.definitions.softmax import softmax
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

WIDEST_CELL = 520
"""The weights of a cell grow with the square of its hidden size."""
CELL_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
"""PyTorch's names, which Paddle and MindSpore share."""


# Pooling


def _choose_planes(choices: Choices) -> tuple[int, int]:
    return choices.size("batch", 1, 2), choices.size("channels", 1, 3, (17,))


def build_max_unpool(choices: Choices, fill: Fill) -> Call:
    """The windows do not overlap, since it is not defined which of two values for one place is kept."""
    kernel = (choices.size("kernel_h", 1, 3), choices.size("kernel_w", 1, 3))
    rows = choices.size("size_h", 1, 4)
    columns = choices.size("size_w", 1, 4, (17,))
    shape = (*_choose_planes(choices), rows, columns)
    attrs = Attributes(kernel=kernel, output_size=(rows * kernel[0], columns * kernel[1]))
    output_rows = np.arange(rows)[:, None] * kernel[0] + fill.indices(shape, kernel[0])
    output_columns = np.arange(columns) * kernel[1] + fill.indices(shape, kernel[1])
    # Each framework gets the dtype of the indices that its own max pooling returns.
    index = (output_rows * attrs.output_size[1] + output_columns).astype(choices.convention("index_dtype", "int64"))
    return Call({"x": fill.nonzero(shape), "index": index}, attrs)


def max_unpool(attrs: Attributes, x: Bounded, index: Array) -> Bounded:
    batch, channels = x.shape[:2]
    planes = np.arange(batch * channels).reshape(batch, channels, 1, 1)
    positions = planes * math.prod(attrs.output_size) + index
    return x.scatter_add(positions, (batch, channels, *attrs.output_size))


def build_lp_pool(choices: Choices, fill: Fill) -> Call:
    """With an odd power the values are positive, since frameworks differ in the root of a negative sum."""
    attrs = Attributes(power=choices.pick("power", (2.0, 1.0, 4.0)))
    attrs.kernel = (choices.size("kernel_h", 1, 3), choices.size("kernel_w", 1, 3))
    attrs.stride = (choices.size("stride_h", 1, 3), choices.size("stride_w", 1, 3))
    rows = choices.size("size_h", attrs.kernel[0], 6)
    columns = choices.size("size_w", attrs.kernel[1], 6, (17,))
    shape = (*_choose_planes(choices), rows, columns)
    x = fill.positive(shape) if attrs.power % 2 else fill.nonzero(shape)
    return Call({"x": x}, attrs)


def lp_pool(attrs: Attributes, x: Bounded) -> Bounded:
    planes = x.shape[:2]
    sizes = x.shape[2:]
    axes = [windows.sliding(*along) for along in zip(sizes, attrs.kernel, attrs.stride, strict=True)]
    found = windows.across_axes(axes, sizes)
    powers = fn.power(x, attrs.power).reshape((*planes, -1))[:, :, found.positions]
    # Frameworks build this op from average pooling, so the sum is divided and multiplied again.
    sums = powers.mean(-1) * math.prod(attrs.kernel)
    return fn.power(sums, 1 / attrs.power).reshape((*planes, *found.shape))


# Activations


def build_maxout(choices: Choices, fill: Fill) -> Call:
    groups = choices.size("groups", 2, 4)
    channels_last = choose_channels_last(choices)
    batch, channels = _choose_planes(choices)
    sizes = (choices.size("size_h", 1, 3), choices.size("size_w", 1, 4, (17,)))
    x = fill.distinct(image_shape(batch, channels * groups, sizes, channels_last))
    return Call({"x": x}, Attributes(groups=groups, axis=3 if channels_last else 1))


def maxout(attrs: Attributes, x: Bounded) -> Bounded:
    """Each output is the largest of `groups` neighbouring channels."""
    channels_last = x.move_axis(attrs.axis, -1)
    grouped = channels_last.reshape((*channels_last.shape[:-1], -1, attrs.groups))
    largest, _ = fn.extreme(grouped, -1, largest=True)
    return largest.reshape(grouped.shape[:-1]).move_axis(-1, attrs.axis)


def build_softmin(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    return Call({"x": fill.values(shape)}, Attributes(axis=choose_axis(choices, len(shape))))


def softmin(attrs: Attributes, x: Bounded) -> Bounded:
    return softmax(attrs, -x)


def build_rrelu(choices: Choices, fill: Fill) -> Call:
    """In training, `x` is one negative value, which the binding repeats."""
    attrs = Attributes(
        training=choices.flag("training"),
        lower=choices.pick("lower", (0.125, 0.25)),
        upper=choices.pick("upper", (0.375, 0.75)),
    )
    if attrs.training:
        attrs.count = choices.pick("count", COUNTS)
        return Call({"x": -fill.positive([1])}, attrs, trainable=(), trains=True)
    return Call({"x": fill.values(choose_shape(choices, WITH_AXES, may_be_empty=False))}, attrs)


def rrelu(attrs: Attributes, x: Bounded) -> Bounded:
    if attrs.training:
        return between(attrs.count, attrs.upper * x.value[0], attrs.lower * x.value[0])
    x = fn.kinked(x, 0)
    return select(x.value < 0, x * ((attrs.lower + attrs.upper) / 2), x)


# Recurrent cells


def build_cell(choices: Choices, fill: Fill, cell: str) -> Call:
    batch = choices.size("batch", 1, 3)
    attrs = Attributes(
        cell=cell,
        width=choices.size("width", 1, 4, (17,)),
        hidden=choices.size("hidden", 1, 4, (16, 17), limit=WIDEST_CELL),
        weights=CELL_WEIGHTS,
        has_state=True,
    )
    inputs = {"x": fill.values((batch, attrs.width))}
    for name in CELLS[cell].state_names:
        inputs[name] = fill.values((batch, attrs.hidden), 0.25)
    rows = CELLS[cell].gate_count * attrs.hidden
    shapes = ((rows, attrs.width), (rows, attrs.hidden), (rows,), (rows,))
    # Small weights keep the gates from saturating.
    scale = 2.0**-4 if fill.integers else 2.0**-2
    for name, shape in zip(CELL_WEIGHTS, shapes, strict=True):
        inputs[name] = fill.values(shape, scale)
    return Call(inputs, attrs, trainable=tuple(inputs))


def cell_step(attrs: Attributes, x: Bounded, **inputs: Bounded) -> tuple[Bounded, ...]:
    """The new hidden state, and for an LSTM the new memory."""
    cell = CELLS[attrs.cell]

    def gates(source: Bounded, suffix: str) -> list[Bounded]:
        sums = source @ inputs[f"weight_{suffix}"].move_axis(0, 1) + inputs[f"bias_{suffix}"]
        by_gate = sums.reshape((-1, cell.gate_count, attrs.hidden))
        return [by_gate[:, gate] for gate in range(cell.gate_count)]

    state = tuple(inputs[name] for name in cell.state_names)
    return cell.step(gates(x, "ih"), gates(state[0], "hh"), state)


def _cell(cell: str) -> Op:
    title = f"the {cell.upper()} cell"
    return Op(f"{cell}_cell", title, "recurrent", partial(build_cell, cell=cell), cell_step, variants("one_step"))


_RRELU_VARIANTS = variants(
    Variant("evaluation", {"training": False}),
    Variant("training", {"training": True}, suite="random", forward_only=True),
)

OPS = [
    Op("max_unpool2d", "max unpooling", "pooling", build_max_unpool, max_unpool, variants("any_shape")),
    Op(
        "lp_pool2d",
        title="power-average pooling",
        suite="pooling",
        build=build_lp_pool,
        reference=lp_pool,
        variants=variants("any_shape"),
        has_free_values=False,
    ),
    Op("maxout", "maxout", "activations", build_maxout, maxout, variants("any_shape")),
    Op("softmin", "softmin", "activations", build_softmin, softmin, variants("any_axis")),
    Op("rrelu", "rrelu", "activations", build_rrelu, rrelu, _RRELU_VARIANTS, modes=("eager", "graph")),
    _cell("rnn"),
    _cell("gru"),
    _cell("lstm"),
]
