"""Indexing, views and sorting in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings
INT32_INDICES = {"index_dtype": "int32"}

table.each(
    index_select="ops.index_select(x, {axis}, index)",
    gather="ops.gather_elements(x, {axis}, index)",
    scatter="ops.scatter(x, {axis}, index, source)",
    scatter_add="ops.tensor_scatter_elements(x, index, source, {axis}, 'add')",
    masked_fill="ops.masked_fill(x, mask, {value})",
    masked_select="ops.masked_select(x, mask)",
    nonzero="ops.nonzero(x)",
    one_hot="ops.one_hot(index, {classes})",
)
table.bind("index_add", "x.index_add({axis}, index, source)", limits=INT32_INDICES)
table.bind("index_fill", "ops.index_fill(x, {axis}, index, {value})", limits=INT32_INDICES)
table.bind("index_put", "x.index_put((index, column), source, {accumulate})")
table.bind("take", "x.take(index)")
table.bind("getitem", "x[{key}]", "x.__getitem__")
table.bind(
    "embedding",
    lambda a: Code(
        "return layer(index)",
        "layer = nn.Embedding(*x.shape, dtype=x.dtype)\nlayer.embedding_table = ms.Parameter(x, 'table')",
        {"x": "layer.embedding_table"},
    ),
    "nn.Embedding",
    # Its padding_idx only starts that row at 0.
    limits={"has_padding": False},
)

table.alike("ops.@(x, {axis})", "squeeze unsqueeze unbind")
table.alike("ops.@(x, {shape})", "reshape broadcast_to")
table.alike("ops.@(x, {offset})", "tril triu diag_embed")
table.alike("ops.@(x, {factor})", "pixel_shuffle pixel_unshuffle channel_shuffle")
table.alike("ops.@({parts}, {axis})", "stack cat")
table.bind("slice", "x[{key}]", "x.__getitem__")
table.each(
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
# Documented: the values come in the order in which they first appear.
table.bind("unique", "ops.unique(x)", conventions={"unique_sorts": False})
