"""Mixed precision, MindIR and second gradients."""

from __future__ import annotations

import os
import tempfile
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops


def mixed_precision(model: Any, level: str, dtype: str) -> Any:
    return ms.amp.auto_mixed_precision(model, level, getattr(ms, dtype))


def convolution(weight: Any) -> Any:
    start = ms.Tensor(np.array(weight, "float32"))
    return nn.Conv2d(
        weight.shape[1], weight.shape[0], weight.shape[2:], has_bias=True, weight_init=start, bias_init="zeros"
    )


def exported(model: Any, *examples: Any) -> Any:
    return loaded(export(model, os.path.join(tempfile.mkdtemp(dir="."), "model"), examples))


def export(model: Any, stem: str, examples: Any) -> str:
    ms.export(model, *examples, file_name=stem + ".mindir", file_format="MINDIR")
    return stem + ".mindir"


def loaded(path: str) -> Any:
    return nn.GraphCell(ms.load(path))


def second_gradients(op: Any, inputs: Any, trainable: Any, upstream: Any, directions: Any) -> list[Any]:
    def weighed(*arguments: Any) -> Any:
        outputs = op(*arguments[: len(inputs)])
        outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
        return sum((output * seed).sum() for output, seed in zip(outputs, arguments[len(inputs) :]))

    def along(*arguments: Any) -> Any:
        first = ops.GradOperation(get_all=True)(weighed)(*arguments)
        return sum((first[position] * direction).sum() for position, direction in zip(trainable, directions))

    second = ops.GradOperation(get_all=True)(along)(*inputs, *upstream)
    return [*(second[position] for position in trainable), *second[len(inputs) :]]
