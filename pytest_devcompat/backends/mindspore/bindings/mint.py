"""MindSpore's `mint` API, which has kernels of its own. Its calls are PyTorch's, and the tests run them there too."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.pytorch_calls import bind_like_pytorch
from pytest_devcompat.backends.snippets import (
    convolution_padding,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES, suffix="mint")
BINDINGS = table.bindings
MINT = "ms.mint"
FUNCTIONAL = "ms.mint.nn.functional"

bind_like_pytorch(table, MINT, FUNCTIONAL)
table.bind("any", MINT + ".any(x, {axis}, {keepdim})", limits={"axes": "one"})
table.bind("prod", MINT + ".prod(x, {axis}, {keepdim})", limits={"axes": "one"})
table.bind("count_nonzero", MINT + ".count_nonzero(x, {axis})", limits={"keepdim": False})
table.bind("group_norm", FUNCTIONAL + ".group_norm(x, {groups}, {weight}, {bias}, {eps})", limits=CHANNELS_FIRST_ONLY)
table.bind(
    "batch_norm",
    FUNCTIONAL + ".batch_norm(x, mean, variance, {weight}, {bias}, {training}, {momentum}, {eps})",
    limits=CHANNELS_FIRST_ONLY | {"use": ("training", "inference")},
)
table.bind(
    "interpolate",
    FUNCTIONAL + ".interpolate(x, {size}, mode={how!r}, align_corners={align_corners})",
    limits=CHANNELS_FIRST_ONLY | {"how": ("nearest", "linear", "bicubic")},
)
table.bind(
    "conv_transpose2d",
    FUNCTIONAL + ".conv_transpose2d(x, weight, {bias}, {stride}, {padding}, {output_padding}, {groups}, {dilation})",
    limits=CHANNELS_FIRST_ONLY,
)


def convolution(attrs: Attributes) -> str:
    spacing = f"{attrs.stride}, {convolution_padding(attrs)}, {attrs.dilation}"
    return f"{FUNCTIONAL}.conv{attrs.rank}d(x, weight, {attrs.bias}, {spacing}, {attrs.groups})"


# The padding "same" is left out, because this API takes it only without a stride.
CONVOLUTION_LIMITS = CHANNELS_FIRST_ONLY | {"padding": ("explicit", "valid")}
for op in ["conv1d", "conv2d", "conv3d"]:
    table.bind(op, convolution, f"{FUNCTIONAL}.{op}", limits=CONVOLUTION_LIMITS)
