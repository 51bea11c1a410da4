"""Convolution, normalisation, resampling, recurrent layers and losses in Paddle."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _layout(a: Attributes, spatial_axes: int) -> str:
    space = ("", "L", "HW", "DHW")[spatial_axes]
    return f"data_format='N{space}C'" if a.channels_last else f"data_format='NC{space}'"


def convolution(name: str, a: Attributes) -> str:
    padding = list(a.padding) if a.padding_mode == "explicit" else a.padding_mode.upper()
    extra = f", output_padding={list(a.output_padding)}" * any(a.output_padding)
    spacing = f"stride={list(a.stride)}, padding={padding!r}, dilation={list(a.dilation)}{extra}"
    return f"{name}(x, weight, {a.bias}, {spacing}, groups={a.groups}, {_layout(a, a.rank)})"


for rank in (1, 2, 3):
    for op, name in ((f"conv{rank}d", f"F.conv{rank}d"), (f"conv_transpose{rank}d", f"F.conv{rank}d_transpose")):
        table.bind(op, partial(convolution, name), name)
_WINDOW = "list({kernel}), list({stride}), list({padding}), list({dilation})"
table.each(unfold=f"F.unfold(x, {_WINDOW})", fold=f"F.fold(x, list({{sizes}}), {_WINDOW})")


def batch_norm(a: Attributes) -> str:
    options = f"training={a.training}, momentum={1 - a.momentum}, epsilon={a.eps}, {_layout(a, a.rank - 2)}"
    result = f"F.batch_norm(x, mean, variance, {a.weight}, {a.bias}, {options})"
    return f"{result}, mean, variance" if a.use == "running_statistics" else result


table.bind("batch_norm", batch_norm, "F.batch_norm", conventions={"running_variance_is_unbiased": False})
table.bind(
    "layer_norm",
    # Its parameters are flat, as its layer makes them.
    lambda a: f"F.layer_norm(x, {a.shape}, {'weight.flatten(), bias.flatten(), ' * bool(a.weight)}epsilon={a.eps})",
    "F.layer_norm",
)
table.bind(
    "group_norm",
    lambda a: f"F.group_norm(x, {a.groups}, {a.eps}, {a.weight}, {a.bias}, {_layout(a, a.rank - 2)})",
    "F.group_norm",
)
table.bind(
    "local_response_norm",
    lambda a: f"F.local_response_norm(x, {a.size}, {a.alpha}, {a.beta}, {a.k}, {_layout(a, a.rank - 2)})",
    "F.local_response_norm",
)
table.each(
    instance_norm="F.instance_norm(x, weight={weight}, bias={bias}, eps={eps})",
    rms_norm="F.rms_norm(x, list({shape}), weight, {eps})[0]",
    normalize="F.normalize(x, {order}, {axis})",
    grid_sample="F.grid_sample(x, grid, {how!r}, {padding!r}, {align_corners})",
    affine_grid="F.affine_grid(x, list({size}), {align_corners})",
)


def interpolate(a: Attributes) -> str:
    size = f"scale_factor={a.scale}" if a.scale else f"size={list(a.size)}"
    layout = _layout(a, a.rank).replace("L", "W")
    return f"F.interpolate(x, {size}, mode={a.how!r}, align_corners={bool(a.align_corners)}, {layout})"


table.bind("interpolate", interpolate, "F.interpolate")


def recurrent(name: str, a: Attributes) -> Code:
    options = f"direction={'bidirect' if a.bidirectional else 'forward'!r}, time_major={not a.batch_first}"
    setup = f"""\
paddle.set_default_dtype(dtype_of(x))
try:
    layer = {name}({a.width}, {a.hidden}, {a.layers}, {options})
finally:
    paddle.set_default_dtype("float32")
""" + "".join(f"paddle.assign({weight}.detach(), layer.{weight})\n" for weight in a.weights)
    is_lstm = a.cell == "lstm"
    state = ("(hidden, memory)" if is_lstm else "hidden") if a.has_state else None
    body = f"outputs, last = layer(x, {state}, {'lengths' if a.has_lengths else None})\n"
    body += "return outputs, last[0], last[1]" if is_lstm else "return outputs, last"
    return Code(body, setup, {weight: f"layer.{weight}" for weight in a.weights})


for op, name in {"rnn": "nn.SimpleRNN", "gru": "nn.GRU", "lstm": "nn.LSTM"}.items():
    table.bind(op, partial(recurrent, name), name)

table.alike("F.@(x, y, reduction={reduction!r})", "mse_loss l1_loss kl_div")
table.each(
    # Documented: by default it is the Huber loss.
    huber_loss="F.smooth_l1_loss(x, y, {reduction!r}, {delta})",
    smooth_l1_loss="F.smooth_l1_loss(x, y, {reduction!r}, {delta}, is_huber=False)",
    binary_cross_entropy="F.binary_cross_entropy(x, y, {weight}, {reduction!r})",
    binary_cross_entropy_with_logits="F.binary_cross_entropy_with_logits(x, y, {weight}, {reduction!r}, {pos_weight})",
    soft_margin_loss="F.soft_margin_loss(x, sign, {reduction!r})",
    margin_ranking_loss="F.margin_ranking_loss(x, y, sign, {margin}, {reduction!r})",
    hinge_embedding_loss="F.hinge_embedding_loss(x, sign, {margin}, {reduction!r})",
    cosine_embedding_loss="F.cosine_embedding_loss(x, y, sign, {margin}, {reduction!r})",
    triplet_margin_loss="F.triplet_margin_loss(x, y, z, {margin}, {order}, 0.0, reduction={reduction!r})",
    cosine_similarity="F.cosine_similarity(x, y, {axis})",
    ctc_loss="F.ctc_loss(x, label, lengths, label_lengths, {blank}, {reduction!r})",
)
