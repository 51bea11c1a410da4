"""Small whole models, each trained for a few steps with momentum.

Their activations are smooth: at a corner, one rounding could send a right device down another path.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded, gradients, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.definitions.activations import gelu
from pytest_devcompat.ops.definitions.convolution import columns_of, convolved
from pytest_devcompat.ops.definitions.ctc import ctc_loss
from pytest_devcompat.ops.definitions.linear_algebra import attention, linear
from pytest_devcompat.ops.definitions.normalisation import standardised
from pytest_devcompat.ops.definitions.recurrent import recurrent, weights_of
from pytest_devcompat.ops.definitions.resampling import interpolate
from pytest_devcompat.ops.definitions.softmax import log_probabilities
from pytest_devcompat.ops.dtypes import HALVES, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op

STEPS, RATE, MOMENTUM, EPSILON = 3, 0.125, 0.5, 2.0**-10
IGNORED = 255
ATTACK = 2.0**-4
ROUNDINGS, HALF_ROUNDINGS = 64, 8
"""Of a tensor's largest value. A running bound grows with each layer and step until it admits anything."""

Weights = Mapping[str, Bounded]
Loss = Callable[[Attributes, Weights, Bounded | Array, Array, int], Bounded]


def _layer(fill: Fill, name: str, *shape: int) -> dict[str, Array]:
    scale = 2.0 ** -np.ceil(np.log2(np.prod(shape[1:])) / 2 + fill.integers)
    return {f"{name}_weight": fill.values(shape, scale), f"{name}_bias": fill.values(shape[:1], 2.0**-4)}


def _call(fill: Fill, a: Attributes, x: Array, label: Array, *weights: dict[str, Array]) -> Call:
    merged = {name: array for part in weights for name, array in part.items()}
    a.steps, a.rate, a.momentum, a.eps, a.trained = STEPS, RATE, MOMENTUM, EPSILON, list(merged)
    a.roundings = HALF_ROUNDINGS if fill.dtype.name in HALVES else ROUNDINGS
    return Call({"x": x, "label": label, **merged}, a, ())


def _windows(image: Bounded, kernel: tuple[int, int], stride: tuple[int, int], pad: int) -> windows.Windows:
    sizes = image.shape[2:]
    axes = [
        windows.sliding(n, k, s, (pad, pad), 1, False, False) for n, k, s in zip(sizes, kernel, stride, strict=True)
    ]
    return windows.across_axes(axes, sizes)


def _conv(w: Weights, name: str, image: Bounded, stride: int = 1, pad: int = 1) -> Bounded:
    weight = w[f"{name}_weight"]
    found = _windows(image, (weight.shape[2], weight.shape[3]), (stride, stride), pad)
    return convolved(image, weight, found) + w[f"{name}_bias"].reshape((-1, 1, 1))


def _pool(image: Bounded, window: tuple[int, int]) -> Bounded:
    found = _windows(image, window, window, 0)
    return columns_of(image, found).mean(2).reshape((*image.shape[:2], *found.shape))


def _dense(w: Weights, name: str, x: Bounded) -> Bounded:
    return linear(None, x, w[f"{name}_weight"], w[f"{name}_bias"])


def _entropy(logits: Bounded, label: Array) -> Bounded:
    """The classes are on the last axis."""
    hits = label[..., None] == np.arange(logits.shape[-1])
    return -log_probabilities(logits, -1).where(hits).sum() / int(hits.sum())


def _lstm(a: Attributes, w: Weights, x: Bounded) -> Bounded:
    return recurrent(a, x, **{name: w[name] for name in a.weights})[0]  # type: ignore[arg-type]


def build_recogniser(c: Choices, fill: Fill) -> Call:
    batch, steps, classes = c.size("batch", 1, 2), c.size("width", 3, 5), c.size("classes", 3, 5)
    a = Attributes(cell="lstm", layers=1, bidirectional=True, batch_first=False, hidden=c.size("hidden", 2, 4))
    a.width, a.classes = c.size("filters", 2, 4), classes
    x, label = fill.values((batch, 3, 2, steps), 0.5), fill.indices((batch, 2), classes - 1, "int32") + np.int32(1)
    conv, head = _layer(fill, "conv", a.width, 3, 3, 3), _layer(fill, "head", classes, 2 * a.hidden)
    return _call(fill, a, x, label, conv, weights_of(a, fill), head)


def recogniser(a: Attributes, w: Weights, x: Any, label: Array, step: int) -> Bounded:
    batch, _, _, steps = x.shape
    columns = _pool(f.tanh(_conv(w, "conv", x)), (2, 1)).reshape((batch, a.width, steps)).move_axis(2, 0)
    logits = _dense(w, "head", _lstm(a, w, columns))
    options = Attributes(blank=0, reduction="mean", needs_wider_sums=False)
    return ctc_loss(options, logits, label, np.full(batch, steps), np.full(batch, 2))


def build_segmenter(c: Choices, fill: Fill) -> Call:
    batch, a = c.size("batch", 1, 2), Attributes(classes=c.pick("classes", (21, 3)), filters=c.size("filters", 2, 4))
    # Each step crops the images further, as multi-scale training does.
    a.size = c.size("size", 2 * STEPS, 2 * STEPS + 2)
    label = fill.indices((batch, a.size, a.size), a.classes, "uint8")
    label[fill.mask(label.shape, 0.2)] = IGNORED
    label[:, 0, 0] = 0
    norm = {"norm_weight": fill.positive([a.filters], 0.5), "norm_bias": fill.values([a.filters], 2.0**-4)}
    conv, head = _layer(fill, "conv", a.filters, 3, 3, 3), _layer(fill, "head", a.classes, a.filters, 1, 1)
    return _call(fill, a, fill.values((batch, 3, a.size, a.size), 0.5), label, conv, norm, head)


def segmenter(a: Attributes, w: Weights, x: Any, label: Array, step: int) -> Bounded:
    size = a.size - step
    features = standardised(_conv(w, "conv", x[:, :, :size, :size], stride=2), (0, 2, 3), a.eps)
    features = f.tanh(features * w["norm_weight"].reshape((-1, 1, 1)) + w["norm_bias"].reshape((-1, 1, 1)))
    scaling = Attributes(
        how="bilinear", align_corners=True, size=(size, size), channels_last=False, as_tensorflow=False
    )
    return _entropy(interpolate(scaling, _conv(w, "head", features, pad=0)).move_axis(1, -1), label[:, :size, :size])


def build_lenet(c: Choices, fill: Fill) -> Call:
    batch, a = c.size("batch", 1, 3), Attributes(filters=c.size("filters", 2, 3), hidden=c.size("hidden", 3, 6))
    a.classes, a.attack = 10, ATTACK
    layers = [_layer(fill, "conv", a.filters, 1, 3, 3), _layer(fill, "second", 4, a.filters, 3, 3)]
    layers += [_layer(fill, "dense", a.hidden, 4), _layer(fill, "head", a.classes, a.hidden)]
    return _call(fill, a, fill.values((batch, 1, 10, 10), 0.5), fill.indices([batch], a.classes, "int32"), *layers)


def lenet(a: Attributes, w: Weights, x: Any, label: Array, step: int) -> Bounded:
    for name in ("conv", "second"):
        x = _pool(f.tanh(_conv(w, name, x, pad=0)), (2, 2))
    return _entropy(_dense(w, "head", f.tanh(_dense(w, "dense", x.reshape((x.shape[0], -1))))), label)


def _attacked(a: Attributes, w: Weights, x: Bounded, label: Array) -> list[Bounded]:
    """The gradient of the image, and the loss after one step of FGSM."""
    (slope,) = gradients([(lenet(a, w, x, label, 0), Bounded.constant(1))], [x])
    return [slope, lenet(a, w, x + a.attack * np.sign(slope.value), label, 0)]


def build_transformer(c: Choices, fill: Fill) -> Call:
    batch, steps = c.size("batch", 1, 2), c.size("steps", 2, 5)
    a = Attributes(heads=c.size("heads", 1, 2), width=8, classes=c.size("classes", 3, 5))
    layers = [_layer(fill, name, a.width, a.width) for name in ("query", "key", "value", "out")]
    layers += [_layer(fill, "up", 2 * a.width, a.width), _layer(fill, "down", a.width, 2 * a.width)]
    layers += [{"norm_weight": fill.positive([a.width], 0.5), "norm_bias": fill.values([a.width], 2.0**-4)}]
    x, label = fill.values((batch, steps, a.width), 0.5), fill.indices((batch, steps), a.classes, "int32")
    return _call(fill, a, x, label, *layers, _layer(fill, "head", a.classes, a.width))


def transformer(a: Attributes, w: Weights, x: Any, label: Array, step: int) -> Bounded:
    by_head = (*x.shape[:2], a.heads, -1)
    query, key, value = (_dense(w, name, x).reshape(by_head).move_axis(2, 1) for name in ("query", "key", "value"))
    x = x + _dense(w, "out", attention(None, query, key, value).move_axis(1, 2).reshape(x.shape))
    x = standardised(x, (2,), a.eps) * w["norm_weight"] + w["norm_bias"]
    x = x + _dense(w, "down", gelu(Attributes(approximate="tanh"), _dense(w, "up", x)))
    return _entropy(_dense(w, "head", x), label)


def build_language_model(c: Choices, fill: Fill) -> Call:
    batch, steps = c.size("batch", 1, 3), c.size("steps", 2, 4)
    a = Attributes(cell="lstm", layers=1, bidirectional=False, batch_first=True, hidden=c.size("hidden", 2, 4))
    a.width, a.classes = c.size("width", 2, 4), c.size("words", 3, 6, (33,))
    text, table = (
        fill.indices((batch, steps + 1), a.classes, "int32"),
        {"table": fill.values((a.classes, a.width), 0.5)},
    )
    return _call(
        fill, a, text[:, :-1], text[:, 1:], table, weights_of(a, fill), _layer(fill, "head", a.classes, a.hidden)
    )


def language_model(a: Attributes, w: Weights, x: Any, label: Array, step: int) -> Bounded:
    return _entropy(_dense(w, "head", _lstm(a, w, w["table"][x])), label)


def _model(name: str, title: str, build: Callable[[Choices, Fill], Call], loss: Loss, **rest: Any) -> Op:
    def trained(a: Attributes, x: Any, label: Array, **weights: Bounded) -> tuple[Bounded, ...]:
        """The loss at each step, and each weight after the last."""
        losses, velocities = [], dict.fromkeys(weights, np.zeros(()))
        for step in range(a.steps):
            losses.append(loss(a, weights, x, label, step))
            slopes = gradients([(losses[-1], Bounded.constant(1))], list(weights.values()))
            for key, slope in zip(a.trained, slopes, strict=True):
                velocities[key] = a.momentum * velocities[key] + slope.value
                weights[key] = Bounded.constant(weights[key].value - a.rate * velocities[key])
        results = [stack(losses), *weights.values(), *(_attacked(a, weights, x, label) if loss is lenet else ())]
        # A weight that starts near 0 still has the rounding of its updates.
        floors = [0, *[a.rate] * len(weights), 0, 0]
        sizes = (max(np.abs(result.value).max(), floor) for result, floor in zip(results, floors, strict=False))
        return tuple(
            Bounded(r.value, np.full(r.shape, a.roundings * size)) for r, size in zip(results, sizes, strict=True)
        )

    rest = {"modes": ("eager", "graph"), **rest}
    return Op(
        name,
        title,
        "models",
        build,
        trained,
        variants("training"),
        dtypes=("float32",),
        procedure_phase="backward",
        **rest,
    )


OPS = [
    _model("text_recogniser", "a convolution, BiLSTM and CTC recogniser", build_recogniser, recogniser),
    _model(
        "segmentation_net",
        "a segmentation net with uint8 labels",
        build_segmenter,
        segmenter,
        modes=("eager", "graph", "amp"),
        mixed_by_default=True,
    ),
    _model("lenet", "LeNet, saved, reloaded and attacked with FGSM", build_lenet, lenet, compiled_by_default=True),
    _model("transformer_block", "a transformer block", build_transformer, transformer),
    _model("lstm_language_model", "an LSTM language model", build_language_model, language_model),
]
