"""Elementwise ops, reductions, products, indexing and views in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.pytorch_calls import bind_like_pytorch
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

bind_like_pytorch(table, "torch", "F")
table.alike("F.@(x)", "softsign tanhshrink")
table.alike("F.@(x, {factor})", "pixel_unshuffle channel_shuffle")
table.each(
    logit="torch.logit(x)",
    to="x.to(torch.{target})",
    celu="F.celu(x, {alpha})",
    any="torch.any(x, {axes}, {keepdim})",
    logcumsumexp="torch.logcumsumexp(x, {axis})",
    tensordot="torch.tensordot(x, y, {axes})",
    index_fill="torch.index_fill(x, {axis}, index, {value})",
    index_put="torch.index_put(x, (index, column), source, {accumulate})",
    masked_fill="torch.masked_fill(x, mask, {value})",
    embedding="F.embedding(index, x, {padding})",
    movedim="torch.movedim(x, {axis}, {other})",
    diagonal="torch.diagonal(x, {offset}, {axis}, {other})",
    diag_embed="torch.diag_embed(x, {offset})",
)
table.bind("getitem", "x[{key}]", "x.__getitem__")
table.bind("slice", "x[{key}]", "x.__getitem__")
table.bind("count_nonzero", "torch.count_nonzero(x, {axis})", limits={"keepdim": False})
table.bind(
    "prod",
    lambda a: "torch.prod(x)" if a.axis is None else f"torch.prod(x, {a.axis}, {a.keepdim})",
    "torch.prod",
    limits={"axes": ("one", "all")},
)


def attention(a: Attributes) -> str:
    masking = {"none": "", "causal": ", is_causal=True", "mask": ", attn_mask=allowed"}[a.masking]
    return f"F.scaled_dot_product_attention(x, key, value{masking})"


table.bind("scaled_dot_product_attention", attention, "F.scaled_dot_product_attention")
