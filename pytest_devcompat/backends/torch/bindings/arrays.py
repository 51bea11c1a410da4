"""Special functions, creation, assignment and statistics in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.assignment import slice_assignment
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["erfc", "erfinv", "exp2", "lgamma", "digamma"], "torch.{name}(x)")
table.bind_all(["sinc", "frac", "deg2rad", "signbit", "i0"], "torch.{name}(x)")
table.bind_all(["fmod", "fmax", "fmin", "copysign", "heaviside", "xlogy"], "torch.{name}(x, y)")
table.bind_all(["gcd", "bitwise_left_shift", "bitwise_right_shift"], "torch.{name}(x, y)")
table.bind_all(["addcmul", "addcdiv"], "torch.{name}(x, y, z, value={factor})")
table.bind("isin", "torch.isin(x, members, invert={invert})")
# PyTorch returns a Python bool.
table.bind(
    "allclose", "torch.tensor(torch.allclose(x, y, {rtol}, {atol}, {equal_nan}), device=x.device)", "torch.allclose"
)

table.bind_all(["zeros", "ones"], "torch.{name}({shape}, dtype=x.dtype, device=x.device)")
table.bind_all(["zeros_like", "ones_like"], "torch.{name}(x)")
table.bind_each(
    full="torch.full({shape}, {value}, dtype=x.dtype, device=x.device)",
    full_like="torch.full_like(x, {value})",
    arange="torch.arange({start}, {end}, {step}, dtype=x.dtype, device=x.device)",
    linspace="torch.linspace({start}, {end}, {count}, dtype=x.dtype, device=x.device)",
    eye="torch.eye({rows}, {columns}, dtype=x.dtype, device=x.device)",
    meshgrid="torch.meshgrid({parts}, indexing={indexing!r})",
)

table.bind_all(["hstack", "vstack"], "torch.{name}([{parts}])")
table.bind_each(
    rot90="torch.rot90(x, {turns}, {axes})",
    diag="torch.diag(x, {offset})",
    as_strided="torch.as_strided(x.clone(), {shape}, {strides}, {offset})",
    select="torch.select(x, {axis}, {index})",
    tensor_split="torch.tensor_split(x, {sections}, {axis})",
    block_diag="torch.block_diag({parts})",
)

table.bind("setitem", partial(slice_assignment, clone="{}.clone()"), "x.__setitem__")
table.bind("copy", "x.clone().copy_(source)", "x.copy_")
table.bind("fill", "x.clone().fill_({value})", "x.fill_")
table.bind_each(
    slice_scatter="torch.slice_scatter(x, source, {axis}, {start}, {end}, {step})",
    masked_scatter="torch.masked_scatter(x, mask, source)",
    index_copy="torch.index_copy(x, {axis}, index, source)",
    scatter_reduce="torch.scatter_reduce(x, {axis}, index, source, {reduce!r}, include_self={include_self})",
    segment_sum="torch.segment_reduce(x, 'sum', lengths=torch.bincount(index))",
    embedding_bag="F.embedding_bag(index, x, offsets, mode={reduce!r})",
    bucketize="torch.bucketize(x, boundaries, right={right})",
)

table.bind_all(["max", "min", "mode", "nanmean"], "torch.{name}(x, {axis}, {keepdim})")
table.bind_all(["dist", "cdist"], "torch.{name}(x, y, float({order!r}))")
table.bind_each(
    aminmax="torch.aminmax(x, dim={axis}, keepdim={keepdim})",
    var_mean="torch.var_mean(x, {axis}, correction={correction}, keepdim={keepdim})",
    kthvalue="torch.kthvalue(x, {k}, {axis}, {keepdim})",
    quantile="torch.quantile(x, {q}, {axis}, {keepdim}, interpolation={interpolation!r})",
    histc="torch.histc(x, {bins}, {low}, {high})",
    pairwise_distance="F.pairwise_distance(x, y, float({order!r}), {eps}, {keepdim})",
    renorm="torch.renorm(x, {order}, {axis}, {max_norm})",
)


def clip_grad_norm(attrs: Attributes) -> Code:
    statements = [
        "weight, bias = x.clone(), y.clone()",
        "weight.grad, bias.grad = x.clone(), y.clone()",
        f"nn.utils.clip_grad_norm_([weight, bias], {attrs.max_norm})",
        "return weight.grad, bias.grad",
    ]
    return Code("\n".join(statements))


table.bind("clip_grad_norm", clip_grad_norm, "nn.utils.clip_grad_norm_")
