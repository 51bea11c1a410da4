"""MindSpore's `mint` API, which has kernels of its own. Its calls are PyTorch's, and the tests run them there too."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import FIRST_ONLY, MODULES
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES, "mint")
BINDINGS = table.bindings
M, F = "ms.mint", "ms.mint.nn.functional"

table.alike(M + ".@(x)", "abs neg square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p erf")
table.alike(M + ".@(x)", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
table.alike(M + ".@(x)", "floor ceil trunc round sign isnan isinf isfinite logical_not bitwise_not trace nonzero")
table.alike(M + ".@(x, {y})", "add sub mul div pow")
table.alike(M + ".@(x, y)", "floor_divide remainder maximum minimum atan2 logaddexp matmul bmm mv dot outer")
table.alike(M + ".@(x, y)", "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor eq ne lt le gt ge")
table.alike(M + ".@(x, {axis}, {keepdim})", "sum mean nansum argmax argmin logsumexp")
table.alike(M + ".@(x, {axes}, {keepdim})", "amax amin all")
table.bind("any", M + ".any(x, {axis}, {keepdim})", limits={"axes": "one"})
table.alike(M + ".@(x, {axis}, correction={correction}, keepdim={keepdim})", "var std")
table.alike(M + ".@(x, {axis})", "cumsum cumprod cummax cummin squeeze unsqueeze unbind")
table.alike(M + ".@(x, {shape})", "reshape broadcast_to")
table.alike(M + ".@(x, {offset})", "tril triu")
table.alike(M + ".@({parts}, {axis})", "stack cat")
table.alike(M + ".@(x, {axis}, index)", "index_select gather")
table.alike(M + ".@(x, {axis}, index, source)", "index_add scatter scatter_add")
table.bind("prod", M + ".prod(x, {axis}, {keepdim})", limits={"axes": "one"})
table.bind("count_nonzero", M + ".count_nonzero(x, {axis})", limits={"keepdim": False})
for op, arguments in {
    "clamp": "(x, {low}, {high})",
    "nan_to_num": "(x, {nan}, {posinf}, {neginf})",
    "isclose": "(x, y, {rtol}, {atol}, {equal_nan})",
    "where": "(condition, x, y)",
    "lerp": "(x, y, weight)",
    "median": "(x, {axis}, {keepdim})[0]",
    "diff": "(x, {n}, {axis})",
    "addmm": "(z, x, y, beta={beta}, alpha={alpha})",
    "einsum": "({equation!r}, {operands})",
    "cross": "(x, y, {axis})",
    "take": "(x, index)",
    "masked_select": "(x, mask)",
    "flatten": "(x, {start}, {end})",
    "permute": "(x, {order})",
    "narrow": "(x, {axis}, {start}, {length})",
    "split": "(x, {sections}, {axis})",
    "chunk": "(x, {chunks}, {axis})",
    "clone": "(x)",
    "flip": "(x, {axes})",
    "roll": "(x, {shifts}, {axes})",
    "tile": "(x, {repeats})",
    "repeat_interleave": "(x, {repeats}, {axis})",
    "sort": "(x, dim={axis}, descending={descending})[0]",
    "argsort": "(x, dim={axis}, descending={descending})",
    "topk": "(x, {k}, {axis}, {descending})",
    "unique": "(x, return_inverse=True)",
    "unique_consecutive": "(x, return_inverse=True, return_counts=True)",
    "searchsorted": "(x, wanted, right={right})",
    "bincount": "(index, x, {minlength})",
}.items():
    table.bind(op, f"{M}.{op}{arguments}")
table.bind("vector_norm", M + ".linalg.vector_norm(x, float({order!r}), {axis}, {keepdim})")

table.alike(F + ".@(x)", "relu relu6 selu silu mish sigmoid logsigmoid hardsigmoid hardswish")
table.alike(F + ".@(x, {threshold})", "hardshrink softshrink")
table.alike(F + ".@(x, {axis})", "glu softmax log_softmax")
table.alike(F + ".@(x, y, reduction={reduction!r})", "mse_loss l1_loss kl_div")
for op, arguments in {
    "elu": "(x, {alpha})",
    "gelu": "(x, approximate={approximate!r})",
    "leaky_relu": "(x, {slope})",
    "softplus": "(x, {beta})",
    "hardtanh": "(x, {low}, {high})",
    "threshold": "(x, {threshold}, {value})",
    "prelu": "(x, weight)",
    "linear": "(x, weight, {bias})",
    "unfold": "(x, {kernel}, {dilation}, {padding}, {stride})",
    "fold": "(x, {sizes}, {kernel}, {dilation}, {padding}, {stride})",
    "layer_norm": "(x, {shape}, {weight}, {bias}, {eps})",
    "normalize": "(x, {order}, {axis})",
    "one_hot": "(index, {classes})",
    "pixel_shuffle": "(x, {factor})",
    "pad": "(x, {sides}, {how!r}, {value})",
    "grid_sample": "(x, grid, {how!r}, {padding!r}, {align_corners})",
    "smooth_l1_loss": "(x, y, reduction={reduction!r}, beta={delta})",
    "binary_cross_entropy": "(x, y, {weight}, reduction={reduction!r})",
    "binary_cross_entropy_with_logits": "(x, y, {weight}, reduction={reduction!r}, pos_weight={pos_weight})",
    "soft_margin_loss": "(x, sign, reduction={reduction!r})",
    "cosine_embedding_loss": "(x, y, sign, {margin}, reduction={reduction!r})",
}.items():
    table.bind(op, f"{F}.{op}{arguments}")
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
