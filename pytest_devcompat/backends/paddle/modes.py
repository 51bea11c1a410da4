"""Mixed precision, Paddle Inference and second gradients."""

from __future__ import annotations

import os
import tempfile
from typing import Any

import numpy as np
import paddle
from paddle import nn


def mixed_precision(model: Any, level: str, dtype: str, function: Any = None) -> Any:
    """Runs the model, or a function that calls it."""
    paddle.amp.decorate(model, level=level, dtype=dtype)

    def run(*inputs: Any) -> Any:
        with paddle.amp.auto_cast(level=level, dtype=dtype):
            return (function or model)(*inputs)

    return run


def convolution(weight: Any) -> Any:
    layer = nn.Conv2D(weight.shape[1], weight.shape[0], weight.shape[2:])
    layer.set_state_dict({"weight": np.array(weight, "float32"), "bias": np.zeros(len(weight), "float32")})
    return layer


def exported(model: Any, *examples: Any, remedied: bool = False) -> Any:
    return loaded(export(model, os.path.join(tempfile.mkdtemp(dir="."), "model"), examples), remedied)


def export(model: Any, stem: str, examples: Any) -> str:
    model.eval()
    specs = [paddle.static.InputSpec(x.shape, x.dtype, f"input_{place}") for place, x in enumerate(examples)]
    paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), stem)
    return stem


def loaded(stem: str, remedied: bool = False) -> Any:
    """The predictor has its default settings, but for the device."""
    program = stem + (".json" if os.path.exists(stem + ".json") else ".pdmodel")
    config = paddle.inference.Config(program, stem + ".pdiparams" if os.path.exists(stem + ".pdiparams") else "")
    kind, _, index = paddle.get_device().partition(":")
    if kind == "gpu":
        config.enable_use_gpu(256, int(index))
    elif kind == "xpu":
        config.enable_xpu()
        config.set_xpu_device_id(int(index))
    elif kind != "cpu":
        config.enable_custom_device(kind, int(index))
    if remedied:
        config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)

    def run(*inputs: Any) -> Any:
        for place, name in enumerate(predictor.get_input_names()):
            place = int(name[6:]) if name[:6] == "input_" and name[6:].isdigit() else place  # ours may be reordered
            predictor.get_input_handle(name).copy_from_cpu(np.array(inputs[place].numpy(), order="C"))
        predictor.run()
        return [paddle.to_tensor(predictor.get_output_handle(n).copy_to_cpu()) for n in predictor.get_output_names()]

    return run


def second_gradients(op: Any, inputs: Any, trainable: Any, upstream: Any, directions: Any) -> list[Any]:
    leaves = [inputs[position] for position in trainable]
    for leaf in leaves + upstream:
        leaf.stop_gradient = False
    outputs = op(*inputs)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    first = paddle.grad(outputs[: len(upstream)], leaves, upstream, create_graph=True)
    second = paddle.grad(first, leaves + upstream, directions, allow_unused=True)
    return [paddle.zeros_like(leaf) if found is None else found for leaf, found in zip(leaves + upstream, second)]
