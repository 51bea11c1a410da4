"""Indexing, views and sorting in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings
INT32_INDICES = {"index_dtype": "int32"}

table.bind_each(
    index_select="ops.index_select(x, {axis}, index)",
    gather="ops.gather_elements(x, {axis}, index)",
    scatter="ops.scatter(x, {axis}, index, source)",
    scatter_add="ops.tensor_scatter_elements(x, index, source, {axis}, 'add')",
    masked_fill="ops.masked_fill(x, mask, {value})",
    masked_select="ops.masked_select(x, mask)",
    nonzero="ops.nonzero(x)",
    one_hot="ops.one_hot(index, {classes})",
)
# This method is documented to update its tensor, so it gets a copy.
table.bind("index_add", "(x * 1).index_add({axis}, index, source)", "x.index_add", limits=INT32_INDICES)
table.bind("index_fill", "ops.index_fill(x, {axis}, index, {value})", limits=INT32_INDICES)
table.bind("index_put", "x.index_put((index, column), source, {accumulate})")
table.bind("take", "x.take(index)")
table.bind("getitem", "x[{key}]", "x.__getitem__")


def embedding(attrs: Attributes) -> Code:
    setup = "layer = nn.Embedding(*x.shape, dtype=x.dtype)\nlayer.embedding_table = ms.Parameter(x, 'table')"
    return Code("return layer(index)", setup, {"x": "layer.embedding_table"})


# MindSpore's padding_idx only makes that row start at 0.
table.bind("embedding", embedding, "nn.Embedding", limits={"has_padding": False})

table.bind_all(["squeeze", "unsqueeze", "unbind"], "ops.{name}(x, {axis})")
table.bind_all(["reshape", "broadcast_to"], "ops.{name}(x, {shape})")
table.bind_all(["tril", "triu", "diag_embed"], "ops.{name}(x, {offset})")
table.bind_all(["pixel_shuffle", "pixel_unshuffle", "channel_shuffle"], "ops.{name}(x, {factor})")
table.bind_all(["stack", "cat"], "ops.{name}({parts}, {axis})")
table.bind("slice", "x[{key}]", "x.__getitem__")
table.bind_each(
    flatten="ops.flatten(x, start_dim={start}, end_dim={end})",
    permute="ops.permute(x, {order})",
    movedim="ops.movedim(x, {axis}, {other})",
    narrow="ops.narrow(x, {axis}, {start}, {length})",
    split="ops.split(x, {sections}, {axis})",
    chunk="ops.chunk(x, {chunks}, {axis})",
    clone="ops.deepcopy(x)",
    flip="ops.flip(x, {axes})",
    roll="ops.roll(x, {shifts}, {axes})",
    tile="ops.tile(x, {repeats})",
    repeat_interleave="ops.repeat_interleave(x, {repeats}, {axis})",
    diagonal="ops.diagonal(x, {offset}, {axis}, {other})",
    pad="ops.pad(x, {sides}, {how!r}, {value})",
    sort="ops.sort(x, {axis}, {descending})[0]",
    argsort="ops.argsort(x, {axis}, {descending})",
    topk="ops.topk(x, {k}, {axis}, {descending})",
    unique_consecutive="ops.unique_consecutive(x, True, True)",
    searchsorted="ops.searchsorted(x, wanted, right={right})",
    bincount="ops.bincount(index, x, {minlength})",
)
# MindSpore documents that the values come in the order in which they first appear.
table.bind("unique", "ops.unique(x)", conventions={"unique_sorts": False})
