"""Finds the other ops that a sample's code calls, for example to transpose an input or to stack two results."""

from __future__ import annotations

import ast
from functools import lru_cache

from pytest_devcompat.backends.op_names import op_named
from pytest_devcompat.backends.record import Backend
from pytest_devcompat.engine.case_source import Helper
from pytest_devcompat.engine.planning.catalogue_sample import CatalogueSample
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.record import Op

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_HOST_MODULES = ("np", "os")
_WHOLE_MODELS = ("widen_conv_weight",)
"""Like the ops of the suite `models`, these have no helpers: every op that they call is their subject."""


def helpers_of(sample: CatalogueSample) -> list[Helper]:
    probe = sample.probe
    if probe.op.suite == "models" or probe.op.name in _WHOLE_MODELS or probe.op.needs_cold_process:
        return []
    own_name = probe.binding.api.rpartition(".")[2]
    # Where the API is indexing itself, a subscript on an input is not a helper.
    inputs = () if own_name in ("__getitem__", "__setitem__") else (*sample.call.inputs, "base")
    helpers = []
    for name in _ops_in(probe.target.backend, sample.source(), own_name, inputs):
        op = catalogue.OPS[name]
        # An optimizer that is saved and resumed is the subject itself.
        if name == probe.op.name or op.suite == "optimizers":
            continue
        control = _plainest_probe(probe, op)
        if control:
            helpers.append(Helper(name, control))
    return helpers


@lru_cache(maxsize=256)
def _ops_in(backend: Backend, source: str, own_name: str, inputs: tuple[str, ...]) -> list[str]:
    """This may name too many ops, such as `add` for the sum of two sizes. That only costs a few cases."""
    ops = []
    for node in ast.walk(ast.parse(source)):
        op = _op_of(node, backend, own_name, inputs)
        if op and op not in ops:
            ops.append(op)
    return ops


def _op_of(node: ast.AST, backend: Backend, own_name: str, inputs: tuple[str, ...]) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        module = ast.unparse(node.func).partition(".")[0]
        if node.func.attr != own_name and module not in _HOST_MODULES:
            return op_named(backend, node.func.attr)
    elif isinstance(node, ast.Subscript) and ast.unparse(node.value) in inputs:
        return "slice"
    elif isinstance(node, ast.BinOp) and not _is_constant(node):
        return _OPERATORS.get(type(node.op))
    return None


def _is_constant(expression: ast.AST) -> bool:
    names = [node.id for node in ast.walk(expression) if isinstance(node, ast.Name)]
    return all(name in _HOST_MODULES for name in names)


def _plainest_probe(caller: Probe, helper: Op) -> Probe | None:
    """The helper's first variant, in the dtype and mode of the probe that calls it."""
    mode = "graph" if caller.mode == "graph" else "eager"
    dtype = "float32" if caller.mode == "amp" else caller.dtype
    variant = helper.variants[0]
    bindings = caller.target.backend.bindings_of(helper.name)
    if not bindings or dtype not in helper.dtypes_of(variant) or mode not in helper.modes:
        return None
    return Probe(caller.target, helper, bindings[0], variant, dtype, mode)
