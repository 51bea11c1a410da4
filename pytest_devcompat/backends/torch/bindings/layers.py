"""Convolution, normalisation, resampling, recurrent layers and losses in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES, in_layout
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def on_image(template: str, a: Attributes) -> str:
    return in_layout(template.format_map(vars(a)), a.channels_last)


def convolution(name: str, a: Attributes) -> str:
    padding = a.padding if a.padding_mode == "explicit" else a.padding_mode
    return on_image(f"{name}(@, weight, {a.bias}, {a.stride}, {padding!r}, {a.dilation}, {a.groups})", a)


for rank in (1, 2, 3):
    table.bind(f"conv{rank}d", partial(convolution, f"F.conv{rank}d"), f"F.conv{rank}d")
_TRANSPOSED = "(@, weight, {bias}, {stride}, {padding}, {output_padding}, {groups}, {dilation})"
for op, arguments in {
    **{f"conv_transpose{rank}d": _TRANSPOSED for rank in (1, 2, 3)},
    "group_norm": "(@, {groups}, {weight}, {bias}, {eps})",
    "instance_norm": "(@, weight={weight}, bias={bias}, eps={eps})",
    "local_response_norm": "(@, {size}, {alpha}, {beta}, {k})",
}.items():
    table.bind(op, partial(on_image, f"F.{op}{arguments}"), f"F.{op}")


def batch_norm(a: Attributes) -> str:
    result = on_image("F.batch_norm(@, mean, variance, {weight}, {bias}, {training}, {momentum}, {eps})", a)
    return f"{result}, mean, variance" if a.use == "running_statistics" else result


def interpolate(a: Attributes) -> str:
    size = f"scale_factor={a.scale}" if a.scale else f"size={a.size}"
    return on_image(f"F.interpolate(@, {size}, mode={a.how!r}, align_corners={a.align_corners})", a)


table.bind("batch_norm", batch_norm, "F.batch_norm")
table.bind("interpolate", interpolate, "F.interpolate")


def recurrent(name: str, a: Attributes) -> Code:
    options = f"batch_first={a.batch_first}, bidirectional={a.bidirectional}, dtype=x.dtype"
    weights = ", ".join(f"{weight!r}: {weight}" for weight in a.weights)
    setup = f"layer = {name}({a.width}, {a.hidden}, {a.layers}, {options}).to(x.device)\n"
    setup += f"layer.load_state_dict({{{weights}}})"
    is_lstm = a.cell == "lstm"
    state = ("(hidden, memory)" if is_lstm else "hidden") if a.has_state else None
    steps = [f"outputs, last = layer(x, {state})"]
    if a.has_lengths:
        steps.insert(0, f"x = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), {a.batch_first}, False)")
        steps.append(f"outputs = nn.utils.rnn.pad_packed_sequence(outputs, {a.batch_first})[0]")
    steps.append("return outputs, last[0], last[1]" if is_lstm else "return outputs, last")
    return Code("\n".join(steps), setup, {weight: f"layer.{weight}" for weight in a.weights})


for op in ("rnn", "gru", "lstm"):
    table.bind(op, partial(recurrent, f"nn.{op.upper()}"), f"nn.{op.upper()}")


def _loss_options(a: Attributes) -> str:
    smoothing = f", label_smoothing={a.smoothing}" if a.smoothing else ""
    return f"{'weight=weight, ' * a.weighted}ignore_index={a.ignore_index}, reduction={a.reduction!r}{smoothing}"


def _scores_and_labels(a: Attributes) -> str:
    return f"x.movedim(-1, 1), label{'.movedim(-1, 1)' * a.dense}" if a.axis == -1 else "x, label"


def class_loss(name: str, a: Attributes) -> str:
    return f"{name}({_scores_and_labels(a)}, {_loss_options(a)})"


def cross_entropy_layer(a: Attributes) -> Code:
    return Code(f"return layer({_scores_and_labels(a)})", f"layer = nn.CrossEntropyLoss({_loss_options(a)})")


for op in ("cross_entropy", "nll_loss"):
    table.bind(op, partial(class_loss, f"F.{op}"), f"F.{op}")
table.bind("cross_entropy", cross_entropy_layer, "nn.CrossEntropyLoss", suffix="layer")
table.each(
    rms_norm="F.rms_norm(x, {shape}, weight, {eps})",
    affine_grid="F.affine_grid(x, {size}, {align_corners})",
    huber_loss="F.huber_loss(x, y, {reduction!r}, {delta})",
    margin_ranking_loss="F.margin_ranking_loss(x, y, sign, {margin}, reduction={reduction!r})",
    hinge_embedding_loss="F.hinge_embedding_loss(x, sign, {margin}, reduction={reduction!r})",
    triplet_margin_loss="F.triplet_margin_loss(x, y, z, {margin}, {order}, 0.0, reduction={reduction!r})",
    cosine_similarity="F.cosine_similarity(x, y, {axis})",
    ctc_loss="F.ctc_loss(x.log_softmax(-1), label, lengths, label_lengths, {blank}, {reduction!r})",
)
