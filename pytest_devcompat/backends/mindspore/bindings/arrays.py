"""Special functions, creation, assignment and statistics in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.assignment import slice_assignment
from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["erfc", "erfinv", "exp2", "lgamma", "digamma"], "ops.{name}(x)")
table.bind_all(["sinc", "frac", "deg2rad", "i0"], "ops.{name}(x)")
# MindSpore documents this as a test for a value below 0.
table.bind("signbit", "ops.signbit(x)", conventions={"signbit_sees_negative_zero": False})
# MindSpore documents the plain product, and no rule for an x of 0.
table.bind("xlogy", "ops.xlogy(x, y)", conventions={"xlogy_defines_zero": False})
table.bind_all(["fmod", "fmax", "fmin", "copysign", "heaviside"], "ops.{name}(x, y)")
table.bind_all(["gcd", "bitwise_left_shift", "bitwise_right_shift"], "ops.{name}(x, y)")
table.bind_all(["addcmul", "addcdiv"], "ops.{name}(x, y, z, {factor})")
# MindSpore returns a Python bool.
table.bind("allclose", "ms.Tensor(ms.mint.allclose(x, y, {rtol}, {atol}, {equal_nan}))", "ms.mint.allclose")

table.bind_all(["zeros", "ones"], "ops.{name}({shape}, x.dtype)")
table.bind_all(["zeros_like", "ones_like"], "ops.{name}(x)")
table.bind_each(
    full="ops.full({shape}, {value}, dtype=x.dtype)",
    full_like="ops.full_like(x, {value})",
    arange="ops.arange({start}, {end}, {step}, dtype=x.dtype)",
    linspace="ops.linspace(ms.Tensor({start}, x.dtype), ms.Tensor({end}, x.dtype), {count})",
    eye="ops.eye({rows}, {columns}, x.dtype)",
    meshgrid="ops.meshgrid({parts}, indexing={indexing!r})",
    sequence_mask="ops.sequence_mask(x, {width})",
)

table.bind_all(["hstack", "vstack"], "ops.{name}([{parts}])")
table.bind("diag", "ops.diag(x)", limits={"rank": 1, "offset": 0})
table.bind_each(
    rot90="ops.rot90(x, {turns}, {axes})",
    select="ms.mint.select(x, {axis}, {index})",
    tensor_split="ops.tensor_split(x, {sections}, {axis})",
    block_diag="ops.block_diag({parts})",
)

table.bind("setitem", partial(slice_assignment, clone="ops.deepcopy({})"), "x.__setitem__")
table.bind("copy", "ops.deepcopy(x).copy_(source)", "x.copy_")
table.bind("fill", "ops.deepcopy(x).fill_({value})", "x.fill_")
table.bind("index_copy", "ops.deepcopy(x).index_copy_({axis}, index, source)", "x.index_copy_")
table.bind_each(
    slice_scatter="ops.slice_scatter(x, source, {axis}, {start}, {end}, {step})",
    masked_scatter="x.masked_scatter(mask, source)",
    gather_nd="ops.gather_nd(x, index)",
    scatter_nd="ops.scatter_nd(index, x, {shape})",
    segment_sum="ops.unsorted_segment_sum(x, index, {count})",
    bucketize="ops.bucketize(x, {boundaries}, right={right})",
)

table.bind_all(["max", "min", "nanmean"], "ops.{name}(x, {axis}, {keepdim})")
table.bind("dist", "ops.dist(x, y, {order})", limits={"order": (2, 1)})
table.bind_each(
    cdist="ops.cdist(x, y, float({order!r}))",
    aminmax="ops.aminmax(x, axis={axis}, keepdims={keepdim})",
    var_mean="ops.var_mean(x, {axis}, {correction}, {keepdim})",
    kthvalue="ms.mint.kthvalue(x, {k}, {axis}, {keepdim})",
    histc="ops.histc(x, {bins}, {low}, {high})",
)
table.bind("quantile", "ops.quantile(x, {q}, {axis}, {keepdim})", limits={"interpolation": "linear"})
table.bind("renorm", "ops.renorm(x, {order}, {axis}, {max_norm})", conventions={"renorm_epsilon": 0})
table.bind("clip_grad_norm", "ops.clip_by_global_norm((x, y), {max_norm})", conventions={"clipping_epsilon": 0})
