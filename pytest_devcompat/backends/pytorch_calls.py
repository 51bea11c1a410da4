"""Calls that read the same in PyTorch and in the APIs that copy it."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table


def bind_like_pytorch(table: Table, top: str, functional: str) -> None:
    """`top` is the module that stands for `torch`, and `functional` the one that stands for `torch.nn.functional`."""
    _bind_top_level(table, top)
    _bind_functional(table, functional)


def _bind_top_level(table: Table, module: str) -> None:
    table.bind_all(["abs", "neg", "square", "sqrt", "rsqrt", "reciprocal", "exp"], module + ".{name}(x)")
    table.bind_all(["expm1", "log", "log2", "log10", "log1p", "erf"], module + ".{name}(x)")
    table.bind_all(["sin", "cos", "tan", "asin", "acos", "atan"], module + ".{name}(x)")
    table.bind_all(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], module + ".{name}(x)")
    table.bind_all(["floor", "ceil", "trunc", "round", "sign", "isnan"], module + ".{name}(x)")
    table.bind_all(["isinf", "isfinite", "logical_not", "bitwise_not", "trace", "nonzero"], module + ".{name}(x)")
    table.bind_all(["add", "sub", "mul", "div", "pow"], module + ".{name}(x, {y})")
    table.bind_all(["floor_divide", "remainder", "maximum", "minimum", "atan2", "logaddexp"], module + ".{name}(x, y)")
    table.bind_all(["matmul", "bmm", "mv", "dot", "outer"], module + ".{name}(x, y)")
    table.bind_all(["logical_and", "logical_or", "logical_xor", "bitwise_and"], module + ".{name}(x, y)")
    table.bind_all(["bitwise_or", "bitwise_xor", "eq", "ne"], module + ".{name}(x, y)")
    table.bind_all(["lt", "le", "gt", "ge"], module + ".{name}(x, y)")
    table.bind_all(["sum", "mean", "nansum", "argmax", "argmin", "logsumexp"], module + ".{name}(x, {axis}, {keepdim})")
    table.bind_all(["amax", "amin", "all"], module + ".{name}(x, {axes}, {keepdim})")
    table.bind_all(["var", "std"], module + ".{name}(x, {axis}, correction={correction}, keepdim={keepdim})")
    table.bind_all(["cumsum", "cumprod", "cummax", "cummin"], module + ".{name}(x, {axis})")
    table.bind_all(["squeeze", "unsqueeze", "unbind"], module + ".{name}(x, {axis})")
    table.bind_all(["reshape", "broadcast_to"], module + ".{name}(x, {shape})")
    table.bind_all(["tril", "triu"], module + ".{name}(x, {offset})")
    table.bind_all(["stack", "cat"], module + ".{name}({parts}, {axis})")
    table.bind_all(["index_select", "gather"], module + ".{name}(x, {axis}, index)")
    table.bind_all(["index_add", "scatter", "scatter_add"], module + ".{name}(x, {axis}, index, source)")
    table.bind("clamp", module + ".clamp(x, {low}, {high})")
    table.bind("nan_to_num", module + ".nan_to_num(x, {nan}, {posinf}, {neginf})")
    table.bind("isclose", module + ".isclose(x, y, {rtol}, {atol}, {equal_nan})")
    table.bind("where", module + ".where(condition, x, y)")
    table.bind("lerp", module + ".lerp(x, y, weight)")
    table.bind("median", module + ".median(x, {axis}, {keepdim})[0]")
    table.bind("diff", module + ".diff(x, {n}, {axis})")
    table.bind("addmm", module + ".addmm(z, x, y, beta={beta}, alpha={alpha})")
    table.bind("einsum", module + ".einsum({equation!r}, {operands})")
    table.bind("cross", module + ".cross(x, y, {axis})")
    table.bind("take", module + ".take(x, index)")
    table.bind("masked_select", module + ".masked_select(x, mask)")
    table.bind("flatten", module + ".flatten(x, {start}, {end})")
    table.bind("permute", module + ".permute(x, {order})")
    table.bind("narrow", module + ".narrow(x, {axis}, {start}, {length})")
    table.bind("split", module + ".split(x, {sections}, {axis})")
    table.bind("chunk", module + ".chunk(x, {chunks}, {axis})")
    table.bind("clone", module + ".clone(x)")
    table.bind("flip", module + ".flip(x, {axes})")
    table.bind("roll", module + ".roll(x, {shifts}, {axes})")
    table.bind("tile", module + ".tile(x, {repeats})")
    table.bind("repeat_interleave", module + ".repeat_interleave(x, {repeats}, {axis})")
    table.bind("sort", module + ".sort(x, dim={axis}, descending={descending})[0]")
    table.bind("argsort", module + ".argsort(x, dim={axis}, descending={descending})")
    table.bind("topk", module + ".topk(x, {k}, {axis}, {descending})")
    table.bind("unique", module + ".unique(x, return_inverse=True)")
    table.bind("unique_consecutive", module + ".unique_consecutive(x, return_inverse=True, return_counts=True)")
    table.bind("searchsorted", module + ".searchsorted(x, wanted, right={right})")
    table.bind("bincount", module + ".bincount(index, x, {minlength})")
    table.bind("vector_norm", module + ".linalg.vector_norm(x, float({order!r}), {axis}, {keepdim})")


def _bind_functional(table: Table, module: str) -> None:
    table.bind_all(["relu", "relu6", "selu", "silu", "mish"], module + ".{name}(x)")
    table.bind_all(["sigmoid", "logsigmoid", "hardsigmoid", "hardswish"], module + ".{name}(x)")
    table.bind_all(["hardshrink", "softshrink"], module + ".{name}(x, {threshold})")
    table.bind_all(["glu", "softmax", "log_softmax"], module + ".{name}(x, {axis})")
    table.bind_all(["mse_loss", "l1_loss", "kl_div"], module + ".{name}(x, y, reduction={reduction!r})")
    table.bind("elu", module + ".elu(x, {alpha})")
    table.bind("gelu", module + ".gelu(x, approximate={approximate!r})")
    table.bind("leaky_relu", module + ".leaky_relu(x, {slope})")
    table.bind("softplus", module + ".softplus(x, {beta})")
    table.bind("hardtanh", module + ".hardtanh(x, {low}, {high})")
    table.bind("threshold", module + ".threshold(x, {threshold}, {value})")
    table.bind("prelu", module + ".prelu(x, weight)")
    table.bind("linear", module + ".linear(x, weight, {bias})")
    table.bind("unfold", module + ".unfold(x, {kernel}, {dilation}, {padding}, {stride})")
    table.bind("fold", module + ".fold(x, {sizes}, {kernel}, {dilation}, {padding}, {stride})")
    table.bind("layer_norm", module + ".layer_norm(x, {shape}, {weight}, {bias}, {eps})")
    table.bind("normalize", module + ".normalize(x, {order}, {axis})")
    table.bind("one_hot", module + ".one_hot(index, {classes})")
    table.bind("pixel_shuffle", module + ".pixel_shuffle(x, {factor})")
    table.bind("pad", module + ".pad(x, {sides}, {how!r}, {value})")
    table.bind("grid_sample", module + ".grid_sample(x, grid, {how!r}, {padding!r}, {align_corners})")
    table.bind("smooth_l1_loss", module + ".smooth_l1_loss(x, y, reduction={reduction!r}, beta={delta})")
    table.bind("binary_cross_entropy", module + ".binary_cross_entropy(x, y, {weight}, reduction={reduction!r})")
    table.bind(
        "binary_cross_entropy_with_logits",
        module + ".binary_cross_entropy_with_logits(x, y, {weight}, reduction={reduction!r}, pos_weight={pos_weight})",
    )
    table.bind("soft_margin_loss", module + ".soft_margin_loss(x, sign, reduction={reduction!r})")
    table.bind(
        "cosine_embedding_loss", module + ".cosine_embedding_loss(x, y, sign, {margin}, reduction={reduction!r})"
    )
