"""The bindings of whole models. They call a backend's `programs/models.py`, which has the same names in each one."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from pytest_devcompat.backends.program_text import Programs
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import fill_in
from pytest_devcompat.ops.record import Attributes

CONSTRUCTORS = {
    "text_recogniser": "TextRecogniser(width={width}, hidden={hidden}, classes={classes})",
    "segmentation_net": "SegmentationNet(filters={filters}, classes={classes}, eps={eps})",
    "lenet": "LeNet(filters={filters}, hidden={hidden}, classes={classes})",
    "transformer_block": "TransformerBlock(width={width}, heads={heads}, classes={classes}, eps={eps})",
    "lstm_language_model": "LstmLanguageModel(width={width}, hidden={hidden}, classes={classes})",
}


def model_bindings(programs: Programs, api: str, renamed: Mapping[str, str] | None = None) -> list[Binding]:
    """`renamed` has the framework's own path for each parameter that it does not name as PyTorch does."""
    return [Binding(op, api, partial(_training, programs, op, renamed or {})) for op in CONSTRUCTORS]


def _training(programs: Programs, op: str, renamed: Mapping[str, str], attrs: Attributes) -> Code:
    constructor = fill_in(CONSTRUCTORS[op], attrs)
    graph = attrs.mode == "graph"
    amp = (attrs.form, attrs.dtype) if attrs.mode == "amp" else None
    crop_from = attrs.size if op == "segmentation_net" else None

    statements = [f"net = {constructor}", "weights = {"]
    for name in attrs.trained:
        path = _parameter_path(name, attrs)
        statements.append(f"    {renamed.get(path, path)!r}: {name},")
    statements.append("}")
    settings = [f"steps={attrs.steps}", f"rate={attrs.rate}", f"momentum={attrs.momentum}"]
    settings += [f"crop_from={crop_from}", f"graph={graph}", f"amp={amp}"]
    statements.append("results = " + call("train_model", ["net", "weights", "x", "label", *settings]))
    if op == "lenet":
        statements.append(f"reloaded = {constructor}")
        statements.append(f"results += reload_and_attack(net, reloaded, x, label, size={attrs.attack}, graph={graph})")
    statements.append("return results")
    return programs.code(statements)


def _parameter_path(input_name: str, attrs: Attributes) -> str:
    """Returns where in the model a trained input belongs. For example, "conv_bias" gives "conv.bias"."""
    lstm_weights = getattr(attrs, "weights", ())
    if input_name in lstm_weights:
        return f"lstm.{input_name}"
    if input_name == "table":
        return "table.weight"
    return input_name.replace("_", ".")
