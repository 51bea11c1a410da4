"""MindSpore's `mint` API, which has kernels of its own. Its calls are PyTorch's, and the tests run them there too."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.pytorch_calls import bind_like_pytorch
from pytest_devcompat.backends.table import FIRST_ONLY, Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES, "mint")
BINDINGS = table.bindings
M, F = "ms.mint", "ms.mint.nn.functional"

bind_like_pytorch(table, M, F)
table.bind("any", M + ".any(x, {axis}, {keepdim})", limits={"axes": "one"})
table.bind("prod", M + ".prod(x, {axis}, {keepdim})", limits={"axes": "one"})
table.bind("count_nonzero", M + ".count_nonzero(x, {axis})", limits={"keepdim": False})
table.bind("group_norm", F + ".group_norm(x, {groups}, {weight}, {bias}, {eps})", limits=FIRST_ONLY)
table.bind(
    "batch_norm",
    F + ".batch_norm(x, mean, variance, {weight}, {bias}, {training}, {momentum}, {eps})",
    limits=FIRST_ONLY | {"use": ("training", "inference")},
)
table.bind(
    "interpolate",
    F + ".interpolate(x, {size}, mode={how!r}, align_corners={align_corners})",
    limits=FIRST_ONLY | {"how": ("nearest", "linear", "bicubic")},
)
table.bind(
    "conv_transpose2d",
    F + ".conv_transpose2d(x, weight, {bias}, {stride}, {padding}, {output_padding}, {groups}, {dilation})",
    limits=FIRST_ONLY,
)


def convolution(a: Attributes) -> str:
    padding = a.padding if a.padding_mode == "explicit" else a.padding_mode
    return f"{F}.conv{a.rank}d(x, weight, {a.bias}, {a.stride}, {padding!r}, {a.dilation}, {a.groups})"


for rank in (1, 2, 3):
    # Its "same" takes no stride.
    table.bind(f"conv{rank}d", convolution, f"{F}.conv{rank}d", limits=FIRST_ONLY | {"padding": ("explicit", "valid")})
