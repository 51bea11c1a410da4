"""Convolution, normalisation, resampling, recurrent layers and losses in MindSpore."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import FIRST_ONLY, Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _per_axis(values: tuple[int, ...]) -> int | tuple[int, ...]:
    return values[0] if len(values) == 1 else values


def _layer(constructor: str, parameters: Mapping[str, str], body: str = "return layer(x)", more: str = "") -> Code:
    """`parameters` has the input that each of the layer's parameters is made from."""
    # In a graph, older releases refuse a parameter that is named like an argument.
    made = "".join(f"layer.{name} = ms.Parameter({source}, 'layer.{name}')\n" for name, source in parameters.items())
    names = {source.partition(".")[0]: f"layer.{name}" for name, source in parameters.items()}
    return Code(body, f"layer = {constructor}\n{made}{more}", names)


def _spacing(a: Attributes, both_sides: bool) -> str:
    sides = (
        tuple(side for pad in a.padding for side in (pad, pad)) if both_sides and a.rank > 1 else _per_axis(a.padding)
    )
    padding = f"pad_mode='pad', padding={sides}" if a.padding_mode == "explicit" else f"pad_mode={a.padding_mode!r}"
    return f"stride={_per_axis(a.stride)}, {padding}, dilation={_per_axis(a.dilation)}"


def convolution(a: Attributes) -> str:
    return f"ops.conv{a.rank}d(x, weight, {a.bias}, {_spacing(a, False)}, groups={a.groups})"


def convolution_layer(name: str, a: Attributes) -> Code:
    options = f"{_spacing(a, True)}, group={a.groups}, has_bias={bool(a.bias)}"
    options += f", output_padding={a.output_padding}" * any(a.output_padding) + ", data_format='NHWC'" * a.channels_last
    constructor = f"{name}({a.inputs}, {a.outputs}, {_per_axis(a.kernel)}, {options})"
    parameters = {"weight": "weight", **({"bias": "bias"} if a.bias else {})}
    if a.rank > 1:
        return _layer(constructor, parameters)
    # The 1d layer is the 2d one with a height of 1, and so is its weight's gradient.
    options = f"(1, {a.kernel[0]}), pad_mode='pad', pad=(0, 0, {a.padding[0]}, {a.padding[0]}), group={a.groups}"
    size = f"({a.batch}, {a.outputs}, 1, {a.sizes[0]})"
    bias = " + bias[:, None]" * bool(a.bias)
    setup = (
        f"layer = ops.Conv2DTranspose({a.inputs}, {options}, stride=(1, {a.stride[0]}), dilation=(1, {a.dilation[0]}))"
    )
    return Code(f"return layer(x.unsqueeze(2), weight.unsqueeze(2), {size}).squeeze(2){bias}", setup)


for rank in (1, 2, 3):
    table.bind(f"conv{rank}d", convolution, f"ops.conv{rank}d", limits=FIRST_ONLY)
    name = f"nn.Conv{rank}dTranspose"
    api = name if rank > 1 else "ops.Conv2DTranspose"
    table.bind(f"conv_transpose{rank}d", partial(convolution_layer, name), api, limits=FIRST_ONLY)
table.bind("conv2d", partial(convolution_layer, "nn.Conv2d"), "nn.Conv2d", suffix="layer", limits=FIRST_ONLY)
table.bind("unfold", "ops.unfold(x, {kernel}, {dilation}, {padding}, {stride})")
table.bind("fold", "ops.fold(x, ms.Tensor({sizes}, ms.int32), {kernel}, {dilation}, {padding}, {stride})")


def batch_norm(a: Attributes) -> Code:
    kind = ("1d", "1d", "2d", "3d")[a.rank - 2]
    statistics = "".join(
        f"layer.moving_{name} = ms.Parameter({name}, 'moving_{name}', requires_grad=False)\n"
        for name in ("mean", "variance")
    )
    kept = "layer.moving_mean.value(), layer.moving_variance.value()"
    body = f"return layer(x), {kept}" if a.use == "running_statistics" else "return layer(x)"
    constructor = (
        f"nn.BatchNorm{kind}({a.channels}, {a.eps}, {1 - a.momentum}, dtype=mean.dtype).set_train({a.training})"
    )
    code = _layer(constructor, {"gamma": "weight", "beta": "bias"} if a.weight else {}, body, statistics)
    return replace(code, changes_layer=a.use == "running_statistics")


def instance_norm(a: Attributes) -> Code:
    constructor = f"nn.InstanceNorm{a.rank - 2}d({a.channels}, {a.eps}).set_train()"
    return _layer(constructor, {"gamma": "weight", "beta": "bias"} if a.weight else {})


def layer_norm(a: Attributes) -> Code:
    constructor = (
        f"nn.LayerNorm({a.shape}, x.ndim - {len(a.shape)}, x.ndim - {len(a.shape)}, epsilon={a.eps}, dtype=x.dtype)"
    )
    return _layer(constructor, {"gamma": "weight", "beta": "bias"} if a.weight else {})


# BatchNorm3d keeps its parameters in a 2d layer inside, which it calls.
table.bind("batch_norm", batch_norm, "nn.BatchNorm2d", limits=FIRST_ONLY | {"spatial_axes": (0, 1, 2)})
table.bind("instance_norm", instance_norm, "nn.InstanceNorm2d", limits=FIRST_ONLY)
table.bind("layer_norm", layer_norm, "nn.LayerNorm")
table.bind("group_norm", "ops.group_norm(x, {groups}, {weight}, {bias}, {eps})", limits=FIRST_ONLY)
table.bind("rms_norm", "ops.rms_norm(x, weight, {eps})[0]")
table.bind("normalize", "ops.L2Normalize({axis})(x)", limits={"order": 2})
table.bind(
    "local_response_norm",
    lambda a: f"ops.lrn(x, {a.size // 2}, {a.k}, {a.alpha / a.size}, {a.beta})",
    "ops.lrn",
    limits=FIRST_ONLY | {"spatial_axes": 2},
)


def interpolate(a: Attributes) -> str:
    size = f"scale_factor={a.scale}, recompute_scale_factor=True" if a.scale else f"size={a.size}"
    return f"ops.interpolate(x, {size}, mode={a.how!r}, align_corners={a.align_corners})"


table.bind(
    "interpolate", interpolate, "ops.interpolate", limits=FIRST_ONLY, conventions={"bicubic_as_tensorflow": True}
)
table.bind("grid_sample", "ops.grid_sample(x, grid, {how!r}, {padding!r}, {align_corners})")
table.bind("affine_grid", "ops.affine_grid(x, {size}, {align_corners})")


def recurrent(name: str, a: Attributes) -> Code:
    options = f"batch_first={a.batch_first}, bidirectional={a.bidirectional}, dtype=x.dtype"
    setup = f"layer = {name}({a.width}, {a.hidden}, {a.layers}, {options})\nnamed = layer.parameters_dict()\n"
    setup += "".join(f"named[{weight!r}].set_data({weight})\n" for weight in a.weights)
    is_lstm = a.cell == "lstm"
    state = ("(hidden, memory)" if is_lstm else "hidden") if a.has_state else None
    body = f"outputs, last = layer(x, {state}, {'lengths' if a.has_lengths else None})\n"
    body += "return outputs, last[0], last[1]" if is_lstm else "return outputs, last"
    return Code(body, setup, {weight: f"named[{weight!r}]" for weight in a.weights})


for op in ("rnn", "gru", "lstm"):
    table.bind(op, partial(recurrent, f"nn.{op.upper()}"), f"nn.{op.upper()}")

table.alike("ops.@(x, y, reduction={reduction!r})", "mse_loss l1_loss kl_div")
table.each(
    huber_loss="ops.huber_loss(x, y, {reduction!r}, {delta})",
    smooth_l1_loss="ops.smooth_l1_loss(x, y, {delta}, {reduction!r})",
    binary_cross_entropy="ops.binary_cross_entropy(x, y, {weight}, {reduction!r})",
    binary_cross_entropy_with_logits=(
        "ops.binary_cross_entropy_with_logits(x, y, {weight}, {pos_weight}, {reduction!r})"
    ),
    soft_margin_loss="ops.soft_margin_loss(x, sign, {reduction!r})",
    margin_ranking_loss="ops.margin_ranking_loss(x, y, sign, {margin}, {reduction!r})",
    hinge_embedding_loss="ops.hinge_embedding_loss(x, sign, {margin}, {reduction!r})",
    cosine_embedding_loss="ops.cosine_embedding_loss(x, y, sign, {margin}, {reduction!r})",
    triplet_margin_loss="ops.triplet_margin_loss(x, y, z, {margin}, {order}, 0.0, reduction={reduction!r})",
    cosine_similarity="ops.cosine_similarity(x, y, {axis})",
)
table.bind(
    "ctc_loss",
    "ops.ctc_loss(ops.log_softmax(x), label, lengths, label_lengths, {blank}, {reduction!r})[0]",
)
