"""Convolution, normalisation, resampling, linear and recurrent layers, and losses in MindSpore."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES, on_both_sides, per_axis
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    recurrent_body,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _layer_code(constructor: str, parameters: Mapping[str, str]) -> Code:
    """Returns code that makes a layer and calls it. `parameters` has the input for each parameter of the layer."""
    setup = [f"layer = {constructor}"]
    gradient_holders = {}
    for name, input_name in parameters.items():
        # The name has a prefix, because in a graph older releases refuse a parameter that is named like an argument.
        setup.append(f"layer.{name} = ms.Parameter({input_name}, 'layer.{name}')")
        gradient_holders[input_name] = f"layer.{name}"
    return Code("return layer(x)", "\n".join(setup), gradient_holders)


def _weight_and_bias(attrs: Attributes) -> dict[str, str]:
    if attrs.bias:
        return {"weight": "weight", "bias": "bias"}
    return {"weight": "weight"}


def _gamma_and_beta(attrs: Attributes) -> dict[str, str]:
    if attrs.weight:
        return {"gamma": "weight", "beta": "bias"}
    return {}


def linear_layer(attrs: Attributes) -> Code:
    # The sizes do not matter, because the parameters are replaced.
    return _layer_code(f"nn.Dense(1, 1, has_bias={bool(attrs.bias)})", _weight_and_bias(attrs))


table.bind(
    "linear",
    linear_layer,
    "nn.Dense",
    suffix="layer",
    limits={"rows": ("mk", "bmk", "bcmk"), "empty": False, "strided": False},
)


def _spacing(attrs: Attributes, padding: int | tuple[int, ...]) -> list[str]:
    """Returns the arguments for stride, padding and dilation. `padding` is in the form that the API takes."""
    arguments = [f"stride={per_axis(attrs.stride)}"]
    if attrs.padding_mode == "explicit":
        arguments += ["pad_mode='pad'", f"padding={padding}"]
    else:
        arguments.append(f"pad_mode={attrs.padding_mode!r}")
    arguments.append(f"dilation={per_axis(attrs.dilation)}")
    return arguments


def convolution(attrs: Attributes) -> str:
    spacing = _spacing(attrs, per_axis(attrs.padding))
    return call(f"ops.conv{attrs.rank}d", ["x", "weight", f"{attrs.bias}", *spacing, f"groups={attrs.groups}"])


def convolution_layer(layer: str, attrs: Attributes) -> Code:
    arguments = [f"{attrs.inputs}", f"{attrs.outputs}", f"{per_axis(attrs.kernel)}"]
    arguments += _spacing(attrs, on_both_sides(attrs.padding))
    arguments += [f"group={attrs.groups}", f"has_bias={bool(attrs.bias)}"]
    if any(attrs.output_padding):
        arguments.append(f"output_padding={attrs.output_padding}")
    if attrs.channels_last:
        arguments.append("data_format='NHWC'")
    return _layer_code(call(layer, arguments), _weight_and_bias(attrs))


def transposed_convolution_1d(attrs: Attributes) -> Code:
    """MindSpore's 1d layer calls the 2d primitive with a height of 1, and so does this binding.

    The layer itself would give its weight a gradient with that extra axis.
    """
    padding = attrs.padding[0]
    arguments = [f"{attrs.inputs}", f"(1, {attrs.kernel[0]})", "pad_mode='pad'", f"pad=(0, 0, {padding}, {padding})"]
    arguments += [f"group={attrs.groups}", f"stride=(1, {attrs.stride[0]})", f"dilation=(1, {attrs.dilation[0]})"]
    output_shape = (attrs.batch, attrs.outputs, 1, attrs.sizes[0])
    result = f"layer(x.unsqueeze(2), weight.unsqueeze(2), {output_shape}).squeeze(2)"
    if attrs.bias:
        result += " + bias[:, None]"
    return Code(f"return {result}", "layer = " + call("ops.Conv2DTranspose", arguments))


for op in ["conv1d", "conv2d", "conv3d"]:
    table.bind(op, convolution, f"ops.{op}", limits=CHANNELS_FIRST_ONLY)
table.bind("conv2d", partial(convolution_layer, "nn.Conv2d"), "nn.Conv2d", suffix="layer", limits=CHANNELS_FIRST_ONLY)
table.bind("conv_transpose1d", transposed_convolution_1d, "ops.Conv2DTranspose", limits=CHANNELS_FIRST_ONLY)
for op, layer in {"conv_transpose2d": "nn.Conv2dTranspose", "conv_transpose3d": "nn.Conv3dTranspose"}.items():
    table.bind(op, partial(convolution_layer, layer), layer, limits=CHANNELS_FIRST_ONLY)
table.bind("unfold", "ops.unfold(x, {kernel}, {dilation}, {padding}, {stride})")
table.bind("fold", "ops.fold(x, ms.Tensor({sizes}, ms.int32), {kernel}, {dilation}, {padding}, {stride})")


BATCH_NORM_LAYERS = {2: "nn.BatchNorm1d", 3: "nn.BatchNorm1d", 4: "nn.BatchNorm2d", 5: "nn.BatchNorm3d"}
"""The layer for each rank of the input."""


def batch_norm(attrs: Attributes) -> Code:
    # MindSpore's momentum is the share of the old statistics, and PyTorch's is the share of the new ones.
    layer = f"{BATCH_NORM_LAYERS[attrs.rank]}({attrs.channels}, {attrs.eps}, {1 - attrs.momentum}, dtype=mean.dtype)"
    code = _layer_code(f"{layer}.set_train({attrs.training})", _gamma_and_beta(attrs))
    setup = [
        code.setup,
        "layer.moving_mean = ms.Parameter(mean, 'moving_mean', requires_grad=False)",
        "layer.moving_variance = ms.Parameter(variance, 'moving_variance', requires_grad=False)",
    ]
    code = replace(code, setup="\n".join(setup))
    if attrs.use == "running_statistics":
        body = "return layer(x), layer.moving_mean.value(), layer.moving_variance.value()"
        return replace(code, body=body, changes_layer=True)
    return code


def instance_norm(attrs: Attributes) -> Code:
    spatial_axes = attrs.rank - 2
    constructor = f"nn.InstanceNorm{spatial_axes}d({attrs.channels}, {attrs.eps}).set_train()"
    return _layer_code(constructor, _gamma_and_beta(attrs))


def layer_norm(attrs: Attributes) -> Code:
    first_axis = f"x.ndim - {len(attrs.shape)}"
    constructor = f"nn.LayerNorm({attrs.shape}, {first_axis}, {first_axis}, epsilon={attrs.eps}, dtype=x.dtype)"
    return _layer_code(constructor, _gamma_and_beta(attrs))


def local_response_norm(attrs: Attributes) -> str:
    # MindSpore takes the window's radius, and does not divide alpha by the window's size.
    return f"ops.lrn(x, {attrs.size // 2}, {attrs.k}, {attrs.alpha / attrs.size}, {attrs.beta})"


# Three spatial axes are left out, because BatchNorm3d only calls a 2d layer inside it, which keeps the parameters.
table.bind("batch_norm", batch_norm, "nn.BatchNorm2d", limits=CHANNELS_FIRST_ONLY | {"spatial_axes": (0, 1, 2)})
table.bind("instance_norm", instance_norm, "nn.InstanceNorm2d", limits=CHANNELS_FIRST_ONLY)
table.bind("layer_norm", layer_norm, "nn.LayerNorm")
table.bind("group_norm", "ops.group_norm(x, {groups}, {weight}, {bias}, {eps})", limits=CHANNELS_FIRST_ONLY)
table.bind("rms_norm", "ops.rms_norm(x, weight, {eps})[0]")


def normalize(attrs: Attributes) -> str:
    """The epsilon bounds the norm's square, so its default would reach small inputs. It must not round to 0."""
    epsilon = 1e-7 if attrs.dtype == "float16" else 1e-24
    return f"ops.L2Normalize({attrs.axis}, epsilon={epsilon})(x)"


table.bind("normalize", normalize, "ops.L2Normalize", limits={"order": 2})
table.bind("local_response_norm", local_response_norm, "ops.lrn", limits=CHANNELS_FIRST_ONLY | {"spatial_axes": 2})


def interpolate(attrs: Attributes) -> str:
    size = f"scale_factor={attrs.scale}, recompute_scale_factor=True" if attrs.scale else f"size={attrs.size}"
    return f"ops.interpolate(x, {size}, mode={attrs.how!r}, align_corners={attrs.align_corners})"


table.bind(
    "interpolate",
    interpolate,
    "ops.interpolate",
    limits=CHANNELS_FIRST_ONLY,
    conventions={"bicubic_as_tensorflow": True},
)
table.bind("grid_sample", "ops.grid_sample(x, grid, {how!r}, {padding!r}, {align_corners})")
table.bind("affine_grid", "ops.affine_grid(x, {size}, {align_corners})")


def recurrent(layer: str, attrs: Attributes) -> Code:
    options = f"batch_first={attrs.batch_first}, bidirectional={attrs.bidirectional}, dtype=x.dtype"
    setup = [
        f"layer = {layer}({attrs.width}, {attrs.hidden}, {attrs.layers}, {options})",
        "named = layer.parameters_dict()",
    ]
    setup += [f"named[{weight!r}].set_data({weight})" for weight in attrs.weights]
    parameters = {weight: f"named[{weight!r}]" for weight in attrs.weights}
    return Code(recurrent_body(attrs), "\n".join(setup), parameters)


for op, layer in {"rnn": "nn.RNN", "gru": "nn.GRU", "lstm": "nn.LSTM"}.items():
    table.bind(op, partial(recurrent, layer), layer)

table.bind_all(["mse_loss", "l1_loss", "kl_div"], "ops.{name}(x, y, reduction={reduction!r})")
table.bind_each(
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
