"""Small whole models, each trained for a few steps of SGD with momentum.

Their activations are smooth. At a corner such as that of relu, one rounding could switch a unit off, and a correct
device would then train to other weights.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, gradients, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.definitions.activations import gelu
from pytest_devcompat.ops.definitions.attention import attention
from pytest_devcompat.ops.definitions.convolution import columns_of, convolved
from pytest_devcompat.ops.definitions.ctc import ctc_loss
from pytest_devcompat.ops.definitions.linear_algebra import linear
from pytest_devcompat.ops.definitions.normalisation import standardised
from pytest_devcompat.ops.definitions.recurrent import make_weights, recurrent
from pytest_devcompat.ops.definitions.resampling import interpolate
from pytest_devcompat.ops.definitions.softmax import log_probabilities
from pytest_devcompat.ops.dtypes import HALVES, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op

STEPS = 3
LEARNING_RATE = 0.125
MOMENTUM = 0.5
EPSILON = 2.0**-10
BIAS_SCALE = 2.0**-4
IGNORED_LABEL = 255
LABEL_LENGTH = 2
ATTACK_STEP = 2.0**-4
ROUNDINGS = 64
"""Each element of a result may be off by this many roundings of the result's largest element.

The usual running bound is of no use here, because it grows with each layer and step until it admits anything.
"""
HALF_ROUNDINGS = 8
"""The same for half precision."""

Weights = Mapping[str, Bounded]
Loss = Callable[[Attributes, Weights, Any, Array, int], Bounded]
"""Takes the attributes, the weights, the input, the labels and the number of the step."""


# Initial weights


def _layer_weights(fill: Fill, name: str, shape: Sequence[int]) -> dict[str, Array]:
    """The weight is scaled by a power of two near 1 / sqrt(fan-in), so that activations keep their size."""
    fan_in = np.prod(shape[1:])
    scale = 2.0 ** -np.ceil(np.log2(fan_in) / 2)
    if fill.integers:
        # The small integers are about twice as large as the reals.
        scale /= 2
    return {f"{name}_weight": fill.values(shape, scale), f"{name}_bias": fill.values(shape[:1], BIAS_SCALE)}


def _norm_weights(fill: Fill, width: int) -> dict[str, Array]:
    return {"norm_weight": fill.positive([width], 0.5), "norm_bias": fill.values([width], BIAS_SCALE)}


def _training_call(fill: Fill, attrs: Attributes, x: Array, label: Array, weights: dict[str, Array]) -> Call:
    attrs.steps = STEPS
    attrs.rate = LEARNING_RATE
    attrs.momentum = MOMENTUM
    attrs.eps = EPSILON
    attrs.trained = list(weights)
    attrs.roundings = HALF_ROUNDINGS if fill.dtype.name in HALVES else ROUNDINGS
    return Call({"x": x, "label": label, **weights}, attrs, trainable=())


# Layers


def _windows(image: Bounded, kernel: Sequence[int], stride: Sequence[int], padding: int) -> windows.Windows:
    sizes = image.shape[2:]
    along_axes = [windows.sliding(sizes[axis], kernel[axis], stride[axis], (padding, padding)) for axis in (0, 1)]
    return windows.across_axes(along_axes, sizes)


def _conv(weights: Weights, name: str, image: Bounded, stride: int = 1, padding: int = 1) -> Bounded:
    weight = weights[f"{name}_weight"]
    image_windows = _windows(image, weight.shape[2:], (stride, stride), padding)
    return convolved(image, weight, image_windows) + fn.per_channel(weights[f"{name}_bias"], image.ndim)


def _average_pool(image: Bounded, kernel: tuple[int, int]) -> Bounded:
    image_windows = _windows(image, kernel, stride=kernel, padding=0)
    return columns_of(image, image_windows).mean(2).reshape((*image.shape[:2], *image_windows.shape))


def _dense(weights: Weights, name: str, x: Bounded) -> Bounded:
    return linear(x, weights[f"{name}_weight"], weights[f"{name}_bias"])


def _lstm(attrs: Attributes, weights: Weights, x: Bounded) -> Bounded:
    lstm_weights = {name: weights[name] for name in attrs.weights}
    outputs, _hidden, _memory = recurrent(attrs, x, hidden=None, memory=None, lengths=None, **lstm_weights)
    return outputs


def _cross_entropy(logits: Bounded, label: Array) -> Bounded:
    """The classes are on the last axis. A label that is no class, such as IGNORED_LABEL, does not count."""
    is_target = label[..., None] == np.arange(logits.shape[-1])
    return -log_probabilities(logits, -1).where(is_target).sum() / int(is_target.sum())


# A text recogniser


def build_recogniser(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 2)
    image_width = choices.size("width", 3, 5)
    attrs = Attributes(cell="lstm", layers=1, bidirectional=True, batch_first=False)
    attrs.classes = choices.size("classes", 3, 5)
    attrs.hidden = choices.size("hidden", 2, 4)
    attrs.width = choices.size("filters", 2, 4)
    x = fill.values((batch, 3, 2, image_width), 0.5)
    # Class 0 is the blank of CTC.
    label = fill.indices((batch, LABEL_LENGTH), attrs.classes - 1, "int32") + np.int32(1)
    conv = _layer_weights(fill, "conv", (attrs.width, 3, 3, 3))
    head = _layer_weights(fill, "head", (attrs.classes, 2 * attrs.hidden))
    lstm = make_weights(attrs, fill)
    return _training_call(fill, attrs, x, label, conv | lstm | head)


def recogniser(attrs: Attributes, weights: Weights, x: Bounded, label: Array, step: int) -> Bounded:
    batch, _, _, image_width = x.shape
    features = _average_pool(fn.tanh(_conv(weights, "conv", x)), (2, 1))
    columns = features.reshape((batch, attrs.width, image_width)).move_axis(2, 0)
    logits = _dense(weights, "head", _lstm(attrs, weights, columns))
    ctc = Attributes(blank=0, reduction="mean", needs_wider_sums=False)
    return ctc_loss(ctc, logits, label, np.full(batch, image_width), np.full(batch, LABEL_LENGTH))


# A segmentation net


def build_segmenter(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 2)
    attrs = Attributes(
        classes=choices.pick("classes", (21, 3)),
        filters=choices.size("filters", 2, 4),
        size=choices.size("size", 2 * STEPS, 2 * STEPS + 2),
    )
    label = fill.indices((batch, attrs.size, attrs.size), attrs.classes, "uint8")
    label[fill.mask(label.shape, 0.2)] = IGNORED_LABEL
    # Every crop has this pixel, so at least one label counts in each step.
    label[:, 0, 0] = 0
    norm = _norm_weights(fill, attrs.filters)
    conv = _layer_weights(fill, "conv", (attrs.filters, 3, 3, 3))
    head = _layer_weights(fill, "head", (attrs.classes, attrs.filters, 1, 1))
    x = fill.values((batch, 3, attrs.size, attrs.size), 0.5)
    return _training_call(fill, attrs, x, label, conv | norm | head)


def segmenter(attrs: Attributes, weights: Weights, x: Bounded, label: Array, step: int) -> Bounded:
    # Each step crops the images further, so the shapes change as they do in multi-scale training.
    size = attrs.size - step
    features = _conv(weights, "conv", x[:, :, :size, :size], stride=2)
    features = standardised(features, (0, 2, 3), attrs.eps)
    features = features * fn.per_channel(weights["norm_weight"], x.ndim) + fn.per_channel(weights["norm_bias"], x.ndim)
    coarse_logits = _conv(weights, "head", fn.tanh(features), padding=0)
    scaling = Attributes(
        how="bilinear", align_corners=True, size=(size, size), channels_last=False, as_tensorflow=False
    )
    logits = interpolate(scaling, coarse_logits)
    return _cross_entropy(logits.move_axis(1, -1), label[:, :size, :size])


# LeNet


def build_lenet(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 3)
    attrs = Attributes(classes=10, attack=ATTACK_STEP)
    attrs.filters = choices.size("filters", 2, 3)
    attrs.hidden = choices.size("hidden", 3, 6)
    weights = _layer_weights(fill, "conv", (attrs.filters, 1, 3, 3))
    weights |= _layer_weights(fill, "second", (4, attrs.filters, 3, 3))
    weights |= _layer_weights(fill, "dense", (attrs.hidden, 4))
    weights |= _layer_weights(fill, "head", (attrs.classes, attrs.hidden))
    x = fill.values((batch, 1, 10, 10), 0.5)
    label = fill.indices([batch], attrs.classes, "int32")
    return _training_call(fill, attrs, x, label, weights)


def lenet(attrs: Attributes, weights: Weights, x: Bounded, label: Array, step: int = 0) -> Bounded:
    for name in ("conv", "second"):
        x = _average_pool(fn.tanh(_conv(weights, name, x, padding=0)), (2, 2))
    hidden = fn.tanh(_dense(weights, "dense", x.reshape((x.shape[0], -1))))
    return _cross_entropy(_dense(weights, "head", hidden), label)


def lenet_trained_and_attacked(attrs: Attributes, x: Bounded, label: Array, **weights: Bounded) -> tuple[Bounded, ...]:
    """After the results of training come the gradient of the image, and the loss after one step of FGSM."""
    losses, trained_weights = _train(lenet, attrs, x, label, weights)
    (image_gradient,) = _gradients_of(lenet(attrs, trained_weights, x, label), [x])
    attacked_image = x + attrs.attack * np.sign(image_gradient.value)
    attacked_loss = lenet(attrs, trained_weights, attacked_image, label)
    training_results = _training_results(attrs, losses, trained_weights)
    return (*training_results, _with_flat_bound(attrs, image_gradient), _with_flat_bound(attrs, attacked_loss))


# A transformer block


def build_transformer(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 2)
    length = choices.size("steps", 2, 5)
    width = 8
    attrs = Attributes(heads=choices.size("heads", 1, 2), width=width, classes=choices.size("classes", 3, 5))
    weights: dict[str, Array] = {}
    for name in ("query", "key", "value", "out"):
        weights |= _layer_weights(fill, name, (width, width))
    weights |= _layer_weights(fill, "up", (2 * width, width))
    weights |= _layer_weights(fill, "down", (width, 2 * width))
    weights |= _norm_weights(fill, width)
    x = fill.values((batch, length, width), 0.5)
    label = fill.indices((batch, length), attrs.classes, "int32")
    weights |= _layer_weights(fill, "head", (attrs.classes, width))
    return _training_call(fill, attrs, x, label, weights)


def transformer(attrs: Attributes, weights: Weights, x: Bounded, label: Array, step: int) -> Bounded:
    x = x + _self_attention(attrs, weights, x)
    x = standardised(x, (2,), attrs.eps) * weights["norm_weight"] + weights["norm_bias"]
    hidden = gelu(Attributes(approximate="tanh"), _dense(weights, "up", x))
    x = x + _dense(weights, "down", hidden)
    return _cross_entropy(_dense(weights, "head", x), label)


def _self_attention(attrs: Attributes, weights: Weights, x: Bounded) -> Bounded:
    batch, length, _ = x.shape

    def by_head(name: str) -> Bounded:
        return _dense(weights, name, x).reshape((batch, length, attrs.heads, -1)).move_axis(2, 1)

    attended = attention(by_head("query"), by_head("key"), by_head("value"))
    return _dense(weights, "out", attended.move_axis(1, 2).reshape(x.shape))


# A language model


def build_language_model(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 3)
    length = choices.size("steps", 2, 4)
    attrs = Attributes(cell="lstm", layers=1, bidirectional=False, batch_first=True)
    attrs.hidden = choices.size("hidden", 2, 4)
    attrs.width = choices.size("width", 2, 4)
    attrs.classes = choices.size("words", 3, 6, (33,))
    text = fill.indices((batch, length + 1), attrs.classes, "int32")
    weights = {"table": fill.values((attrs.classes, attrs.width), 0.5)}
    weights |= make_weights(attrs, fill)
    weights |= _layer_weights(fill, "head", (attrs.classes, attrs.hidden))
    # The label of each word is the word after it.
    return _training_call(fill, attrs, text[:, :-1], text[:, 1:], weights)


def language_model(attrs: Attributes, weights: Weights, x: Array, label: Array, step: int) -> Bounded:
    embedded = weights["table"][x]
    return _cross_entropy(_dense(weights, "head", _lstm(attrs, weights, embedded)), label)


# Training


def trained(loss: Loss, attrs: Attributes, x: Any, label: Array, **weights: Bounded) -> tuple[Bounded, ...]:
    """The losses of all steps, and then each weight after the last step."""
    losses, trained_weights = _train(loss, attrs, x, label, weights)
    return _training_results(attrs, losses, trained_weights)


def _train(loss_of: Loss, attrs: Attributes, x: Any, label: Array, initial: Weights) -> tuple[Bounded, Weights]:
    weights = dict(initial)
    velocities = {name: np.zeros(weight.shape) for name, weight in weights.items()}
    losses = []
    for step in range(attrs.steps):
        loss = loss_of(attrs, weights, x, label, step)
        losses.append(loss)
        weight_gradients = _gradients_of(loss, list(weights.values()))
        for name, gradient in zip(initial, weight_gradients, strict=True):
            velocities[name] = attrs.momentum * velocities[name] + gradient.value
            weights[name] = Bounded.constant(weights[name].value - attrs.rate * velocities[name])
    return stack(losses), weights


def _gradients_of(loss: Bounded, leaves: Sequence[Bounded]) -> list[Bounded]:
    return gradients([(loss, Bounded.constant(1))], leaves)


def _training_results(attrs: Attributes, losses: Bounded, weights: Weights) -> tuple[Bounded, ...]:
    # A weight that ends near 0 still has the rounding errors of its updates, which are about as large as the rate.
    bounded_weights = [_with_flat_bound(attrs, weight, smallest_size=attrs.rate) for weight in weights.values()]
    return (_with_flat_bound(attrs, losses), *bounded_weights)


def _with_flat_bound(attrs: Attributes, result: Bounded, smallest_size: float = 0) -> Bounded:
    size = max(np.abs(result.value).max(), smallest_size)
    return Bounded(result.value, np.full(result.shape, attrs.roundings * size))


# Ops


def _model(name: str, title: str, build: Builder, reference: Callable[..., tuple[Bounded, ...]]) -> Op:
    return Op(
        name,
        title,
        suite="models",
        build=build,
        reference=reference,
        variants=variants("training"),
        dtypes=("float32",),
        modes=("eager", "graph"),
        procedure_phase="backward",
    )


OPS = [
    _model(
        "text_recogniser", "a convolution, BiLSTM and CTC recogniser", build_recogniser, partial(trained, recogniser)
    ),
    replace(
        _model(
            "segmentation_net", "a segmentation net with uint8 labels", build_segmenter, partial(trained, segmenter)
        ),
        modes=("eager", "graph", "amp"),
        mixed_by_default=True,
    ),
    replace(
        _model("lenet", "LeNet, saved, reloaded and attacked with FGSM", build_lenet, lenet_trained_and_attacked),
        compiled_by_default=True,
    ),
    _model("transformer_block", "a transformer block", build_transformer, partial(trained, transformer)),
    _model("lstm_language_model", "an LSTM language model", build_language_model, partial(trained, language_model)),
]
