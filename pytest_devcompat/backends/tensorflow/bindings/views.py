"""Views, joins, padding, indexing and sorting in TensorFlow."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["reshape", "broadcast_to"], "tf.{name}(x, {shape})")
table.bind("squeeze", "tf.squeeze(x, {axis})")
table.bind("unsqueeze", "tf.expand_dims(x, {axis})")
table.bind("stack", "tf.stack({parts}, {axis})")
table.bind("cat", "tf.concat({parts}, {axis})")
table.bind_each(
    clone="tf.identity(x)",
    permute="tf.transpose(x, {order})",
    split="tf.split(x, {sections}, {axis})",
    chunk="tf.split(x, {chunks}, {axis})",
    unbind="tf.unstack(x, axis={axis})",
    flip="tf.reverse(x, {axes})",
    roll="tf.roll(x, {shifts}, {axes})",
    repeat_interleave="tf.repeat(x, {repeats}, {axis})",
    index_select="tf.gather(x, index, axis={axis})",
)
table.bind("slice", "x[{key}]", "x.__getitem__")
table.bind("tile", "tf.tile(x, {repeats})", limits={"repeated_axes": lambda count, chosen: count == chosen["rank"]})
table.bind("tril", "tf.linalg.band_part(x, -1, 0)", limits={"offset": 0})
table.bind("triu", "tf.linalg.band_part(x, 0, -1)", limits={"offset": 0})
table.bind("diag_embed", "tf.linalg.diag(x)", limits={"offset": 0})


def pad(attrs: Attributes) -> str:
    # The case lists its sides as PyTorch does, from the last axis to the first. The batch and the channels get none.
    pairs = [list(attrs.sides[start : start + 2]) for start in range(0, len(attrs.sides), 2)]
    sides = [[0, 0], [0, 0], *reversed(pairs)]
    return f"tf.pad(x, {sides}, {attrs.how.upper()!r}, {attrs.value or 0})"


def index_put(attrs: Attributes) -> str:
    function = "tf.tensor_scatter_nd_add" if attrs.accumulate else "tf.tensor_scatter_nd_update"
    return f"{function}(x, tf.stack([index, column], 1), source)"


table.bind("pad", pad, "tf.pad", limits={"how": ("constant", "reflect")})
table.bind("index_put", index_put, "tf.tensor_scatter_nd_update")
table.bind("masked_select", "tf.boolean_mask(x, mask)", limits={"mask_broadcasts": False})
table.bind("nonzero", "tf.where(x)")
table.bind("embedding", "tf.nn.embedding_lookup(x, index)", limits={"has_padding": False})
# TensorFlow documents that one_hot gives a row of zeros for an index out of range.
table.bind("one_hot", "tf.one_hot(index, {classes}, dtype=tf.int64)", limits={"index": "valid"})


def sorting(function: str, attrs: Attributes) -> str:
    direction = "DESCENDING" if attrs.descending else "ASCENDING"
    return f"{function}(x, {attrs.axis}, {direction!r})"


def searchsorted(attrs: Attributes) -> str:
    side = "right" if attrs.right else "left"
    return f"tf.searchsorted(x, wanted, {side!r})"


table.bind("sort", partial(sorting, "tf.sort"), "tf.sort")
table.bind("argsort", partial(sorting, "tf.argsort"), "tf.argsort")
table.bind("topk", "tuple(tf.math.top_k(x, {k}))", limits={"axis": -1, "descending": True})
table.bind("unique", "tuple(tf.unique(x))", conventions={"unique_sorts": False})
table.bind("searchsorted", searchsorted, "tf.searchsorted")
table.bind("bincount", "tf.math.bincount(index, x, {minlength})")
