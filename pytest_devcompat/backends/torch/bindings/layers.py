"""Convolution, normalisation, resampling, recurrent layers and losses in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    class_loss_options,
    convolution_padding,
    initial_state,
    label_smoothing_option,
    return_recurrent_results,
)
from pytest_devcompat.backends.table import Table, fill_in
from pytest_devcompat.backends.torch.naming import MODULES, call_on_image
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _bind_on_image(op: str, arguments: str) -> None:
    """`arguments` is a template of the arguments that follow the image."""
    function = f"F.{op}"
    table.bind(op, lambda attrs: call_on_image(function, fill_in(arguments, attrs), attrs), function)


def convolution(attrs: Attributes) -> str:
    spacing = f"{attrs.stride}, {convolution_padding(attrs)}, {attrs.dilation}"
    return call_on_image(f"F.conv{attrs.rank}d", f"weight, {attrs.bias}, {spacing}, {attrs.groups}", attrs)


for op in ["conv1d", "conv2d", "conv3d"]:
    table.bind(op, convolution, f"F.{op}")
for op in ["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]:
    _bind_on_image(op, "weight, {bias}, {stride}, {padding}, {output_padding}, {groups}, {dilation}")
_bind_on_image("group_norm", "{groups}, {weight}, {bias}, {eps}")
_bind_on_image("instance_norm", "weight={weight}, bias={bias}, eps={eps}")
_bind_on_image("local_response_norm", "{size}, {alpha}, {beta}, {k}")


def batch_norm(attrs: Attributes) -> str:
    arguments = f"mean, variance, {attrs.weight}, {attrs.bias}, {attrs.training}, {attrs.momentum}, {attrs.eps}"
    result = call_on_image("F.batch_norm", arguments, attrs)
    if attrs.use == "running_statistics":
        return f"{result}, mean, variance"
    return result


def interpolate(attrs: Attributes) -> str:
    size = f"scale_factor={attrs.scale}" if attrs.scale else f"size={attrs.size}"
    return call_on_image("F.interpolate", f"{size}, mode={attrs.how!r}, align_corners={attrs.align_corners}", attrs)


table.bind("batch_norm", batch_norm, "F.batch_norm")
table.bind("interpolate", interpolate, "F.interpolate")


def recurrent(layer: str, attrs: Attributes) -> Code:
    options = f"batch_first={attrs.batch_first}, bidirectional={attrs.bidirectional}, dtype=x.dtype"
    weights = ", ".join(f"{weight!r}: {weight}" for weight in attrs.weights)
    setup = [
        f"layer = {layer}({attrs.width}, {attrs.hidden}, {attrs.layers}, {options}).to(x.device)",
        f"layer.load_state_dict({{{weights}}})",
    ]
    body = [f"outputs, last = layer(x, {initial_state(attrs)})"]
    if attrs.has_lengths:
        pack = f"x = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), {attrs.batch_first}, False)"
        unpack = f"outputs = nn.utils.rnn.pad_packed_sequence(outputs, {attrs.batch_first})[0]"
        body = [pack, *body, unpack]
    body.append(return_recurrent_results(attrs))
    parameters = {weight: f"layer.{weight}" for weight in attrs.weights}
    return Code("\n".join(body), "\n".join(setup), parameters)


for op, layer in {"rnn": "nn.RNN", "gru": "nn.GRU", "lstm": "nn.LSTM"}.items():
    table.bind(op, partial(recurrent, layer), layer)


def _loss_options(attrs: Attributes) -> list[str]:
    return class_loss_options(attrs) + label_smoothing_option(attrs)


def _scores_and_labels(attrs: Attributes) -> list[str]:
    """PyTorch wants the classes on axis 1. Dense labels have that axis too."""
    if attrs.axis != -1:
        return ["x", "label"]
    if attrs.dense:
        return ["x.movedim(-1, 1)", "label.movedim(-1, 1)"]
    return ["x.movedim(-1, 1)", "label"]


def class_loss(function: str, attrs: Attributes) -> str:
    return call(function, _scores_and_labels(attrs) + _loss_options(attrs))


def cross_entropy_layer(attrs: Attributes) -> Code:
    setup = "layer = " + call("nn.CrossEntropyLoss", _loss_options(attrs))
    return Code("return " + call("layer", _scores_and_labels(attrs)), setup)


for op in ["cross_entropy", "nll_loss"]:
    table.bind(op, partial(class_loss, f"F.{op}"), f"F.{op}")
table.bind("cross_entropy", cross_entropy_layer, "nn.CrossEntropyLoss", suffix="layer")
table.bind_each(
    rms_norm="F.rms_norm(x, {shape}, weight, {eps})",
    affine_grid="F.affine_grid(x, {size}, {align_corners})",
    huber_loss="F.huber_loss(x, y, {reduction!r}, {delta})",
    margin_ranking_loss="F.margin_ranking_loss(x, y, sign, {margin}, reduction={reduction!r})",
    hinge_embedding_loss="F.hinge_embedding_loss(x, sign, {margin}, reduction={reduction!r})",
    triplet_margin_loss="F.triplet_margin_loss(x, y, z, {margin}, {order}, 0.0, reduction={reduction!r})",
    cosine_similarity="F.cosine_similarity(x, y, {axis})",
    ctc_loss="F.ctc_loss(x.log_softmax(-1), label, lengths, label_lengths, {blank}, {reduction!r})",
)
