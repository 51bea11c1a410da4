"""Elementwise ops, reductions, products, indexing and views in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.pytorch_calls import bind_like_pytorch
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

bind_like_pytorch(table, "torch", "F")
table.bind_all(["softsign", "tanhshrink"], "F.{name}(x)")
table.bind_all(["pixel_unshuffle", "channel_shuffle"], "F.{name}(x, {factor})")
table.bind_each(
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


def prod(attrs: Attributes) -> str:
    if attrs.axis is None:
        return "torch.prod(x)"
    return f"torch.prod(x, {attrs.axis}, {attrs.keepdim})"


table.bind("prod", prod, "torch.prod", limits={"axes": ("one", "all")})
