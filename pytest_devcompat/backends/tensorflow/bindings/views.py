"""Views, joins, padding, indexing and sorting in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.alike("tf.@(x, {shape})", "reshape broadcast_to")
table.alike("tf.@(x, {axis})", "squeeze", unsqueeze="expand_dims")
table.alike("tf.@({parts}, {axis})", "stack", cat="concat")
table.each(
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


def pad(a: Attributes) -> str:
    sides = [[0, 0], [0, 0], *([a.sides[place], a.sides[place + 1]] for place in range(len(a.sides) - 2, -1, -2))]
    return f"tf.pad(x, {sides}, {a.how.upper()!r}, {a.value or 0})"


def index_put(a: Attributes) -> str:
    return f"tf.tensor_scatter_nd_{'add' if a.accumulate else 'update'}(x, tf.stack([index, column], 1), source)"


table.bind("pad", pad, "tf.pad", limits={"how": ("constant", "reflect")})
table.bind("index_put", index_put, "tf.tensor_scatter_nd_update")
table.bind("masked_select", "tf.boolean_mask(x, mask)", limits={"mask_broadcasts": False})
table.bind("nonzero", "tf.where(x)")
table.bind("embedding", "tf.nn.embedding_lookup(x, index)", limits={"has_padding": False})
# It is documented to give a row of zeros for an index out of range.
table.bind("one_hot", "tf.one_hot(index, {classes}, dtype=tf.int64)", limits={"index": "valid"})


def _sorting(name: str) -> None:
    def source(a: Attributes) -> str:
        return f"tf.{name}(x, {a.axis}, {'DESCENDING' if a.descending else 'ASCENDING'!r})"

    table.bind(name, source, f"tf.{name}")


_sorting("sort")
_sorting("argsort")
table.bind("topk", "tuple(tf.math.top_k(x, {k}))", limits={"axis": -1, "descending": True})
table.bind("unique", "tuple(tf.unique(x))", conventions={"unique_sorts": False})
table.bind(
    "searchsorted", lambda a: f"tf.searchsorted(x, wanted, {'right' if a.right else 'left'!r})", "tf.searchsorted"
)
table.bind("bincount", "tf.math.bincount(index, x, {minlength})")
