"""Calls that read the same in PyTorch and in the APIs that copy it."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table


def bind_like_pytorch(table: Table, top: str, functional: str) -> None:
    """`top` stands for `torch`, and `functional` for `torch.nn.functional`."""
    table.alike(top + ".@(x)", "abs neg square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p erf")
    table.alike(top + ".@(x)", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
    table.alike(top + ".@(x)", "floor ceil trunc round sign isnan isinf isfinite logical_not bitwise_not trace nonzero")
    table.alike(top + ".@(x, {y})", "add sub mul div pow")
    table.alike(top + ".@(x, y)", "floor_divide remainder maximum minimum atan2 logaddexp matmul bmm mv dot outer")
    table.alike(
        top + ".@(x, y)", "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor eq ne lt le gt ge"
    )
    table.alike(top + ".@(x, {axis}, {keepdim})", "sum mean nansum argmax argmin logsumexp")
    table.alike(top + ".@(x, {axes}, {keepdim})", "amax amin all")
    table.alike(top + ".@(x, {axis}, correction={correction}, keepdim={keepdim})", "var std")
    table.alike(top + ".@(x, {axis})", "cumsum cumprod cummax cummin squeeze unsqueeze unbind")
    table.alike(top + ".@(x, {shape})", "reshape broadcast_to")
    table.alike(top + ".@(x, {offset})", "tril triu")
    table.alike(top + ".@({parts}, {axis})", "stack cat")
    table.alike(top + ".@(x, {axis}, index)", "index_select gather")
    table.alike(top + ".@(x, {axis}, index, source)", "index_add scatter scatter_add")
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
        table.bind(op, f"{top}.{op}{arguments}")
    table.bind("vector_norm", top + ".linalg.vector_norm(x, float({order!r}), {axis}, {keepdim})")

    table.alike(functional + ".@(x)", "relu relu6 selu silu mish sigmoid logsigmoid hardsigmoid hardswish")
    table.alike(functional + ".@(x, {threshold})", "hardshrink softshrink")
    table.alike(functional + ".@(x, {axis})", "glu softmax log_softmax")
    table.alike(functional + ".@(x, y, reduction={reduction!r})", "mse_loss l1_loss kl_div")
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
        table.bind(op, f"{functional}.{op}{arguments}")
