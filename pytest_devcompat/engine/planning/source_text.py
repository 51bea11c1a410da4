"""Puts a binding's code into the function that a worker, or a finding's script, runs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_devcompat.backends.record import Code
from pytest_devcompat.engine.planning.probe import AFTER_CONV, SECOND_ORDER, Probe
from pytest_devcompat.ops.record import Call


def source_text(probe: Probe, call: Call, code: Code, arguments: Sequence[str], name: str) -> str:
    inputs, own = ", ".join(call.inputs), list(call.inputs)
    preparations = _preparations(probe, call)
    body, setup = "\n".join([*preparations, code.body]), [code.setup.strip()]
    model = code.definitions and f"{code.definitions.strip()}\n\n\n"
    if probe.form == SECOND_ORDER:
        setup.append(_function("forward", inputs, body))
        lists = (", ".join(a for a in arguments if a.startswith(kind)) for kind in ("upstream_", "direction_"))
        trainable = [own.index(name) for name in call.trainable]
        body = "return second_gradients(forward, [{}], {}, [{}], [{}])".format(inputs, trainable, *lists)
    elif probe.mode in ("amp", "deploy") and not probe.procedure_phase:
        # Mixed precision would cast what these lines touch, and leave the other inputs as they are.
        outside = preparations if probe.mode == "amp" else []
        body = code.body if outside else body
        layers = ["layer"] * bool(re.search(r"(?m)^ *layer = ", code.setup))
        if probe.form == AFTER_CONV:
            channels = call.inputs["x"].shape[1]
            setup.append(f"conv = convolution(2 * np.eye({channels})[::-1, :, None, None])")
            layers, body = [*layers, "conv"], f"x = conv(x)\n{body}"
        # An exporter refuses an input that the model does not use.
        inputs = ", ".join(used for used in call.inputs if re.search(rf"(?<![\w.]){used}\b(?!=)", body))
        title = name.removeprefix("make_").title().replace("_", "") + "Model"
        model, made = _model_class(probe, title, layers, inputs, body), f"{title}({', '.join(layers)})"
        wrapped = (
            f"mixed_precision({made}, {probe.form!r}, {probe.dtype!r})"
            if probe.mode == "amp"
            else f"exported({made}, {inputs}{', remedied=True' * probe.remedied})"
        )
        setup.append(f"model = {wrapped}")
        body = "\n".join([*outside, f"return model({inputs})"])
    every = ", ".join(arguments)
    steps = [*setup, _function("op", every, body)]
    if parameters := [f"{own.index(name)}: {place}" for name, place in code.parameters.items()]:
        steps.append(f"op.parameters = {{{', '.join(parameters)}}}")
    return model + _function(name, every, "\n\n".join(filter(None, (*steps, "return op")))) + "\n"


def _preparations(probe: Probe, call: Call) -> list[str]:
    lines, detach = (
        [],
        probe.target.backend.syntax.detach if len(probe.phases) > 1 or probe.form == SECOND_ORDER else "",
    )
    for name, array in call.inputs.items():
        if name in call.strided:
            order = (*range(array.ndim - 2), array.ndim - 1, array.ndim - 2)
            lines.append(f"{name} = {probe.target.backend.syntax.permute.format(name, order)}")
        if detach and name not in call.trainable and array.dtype.kind == "f":
            lines.append(f"{name} = {detach.format(name)}")
    return lines


def _model_class(probe: Probe, title: str, layers: Sequence[str], inputs: str, body: str) -> str:
    """Exporters and mixed precision find a layer only as an attribute of a model."""
    base = probe.target.backend.syntax.model_base
    method = probe.target.backend.syntax.model_method
    keeping = "".join(f"\nself.{layer} = {layer}" for layer in layers)
    methods = (
        _function("__init__", ", ".join(["self", *layers]), f"super().__init__(){keeping}"),
        _function(method, f"self, {inputs}", re.sub(r"(?<![\w.])(layer|conv)\b", r"self.\1", body)),
    )
    return f"class {title}({base}):\n" + _indented("\n\n".join(methods)) + "\n\n\n"


def _function(name: str, parameters: str, body: str) -> str:
    return f"def {name}({parameters}):\n{_indented(body)}"


def _indented(text: str) -> str:
    return "\n".join(line and f"    {line}" for line in text.split("\n"))
