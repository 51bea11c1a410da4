"""The other ops that a probe's code calls: to transpose an input, say, or to stack two results.

An op is blamed only after these have been cleared, each by its own cases on the same device.
"""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

from pytest_devcompat.backends.op_names import op_named
from pytest_devcompat.backends.record import Backend
from pytest_devcompat.engine.checking.outcome import Outcome, outcome_in
from pytest_devcompat.engine.checking.search import REFUSALS_OF_A_DTYPE
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.choices import Inapplicable
from pytest_devcompat.ops.record import Op

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_HOST_MODULES = ("np", "os")
_WHOLE_MODELS = ("widen_conv_weight",)
"""Beside the suite `models`. All the ops that they call are their subject."""
_WRONG_VALUES = ("wrong", "imprecise")


def failing_helper(context: ProbeContext, failure: Failure) -> Probe | None:
    """The probe of a helper that fails in a way that accounts for the failure, if there is one."""
    if failure.known or failure.guilty_sample is not failure.sample or failure.outcome.verdict == "unchecked":
        return None
    sample = failure.sample
    for op in helpers_of(sample):
        control = _control(sample.probe, op)
        if control and any(
            _accounts_for(phase, helper_failure, failure) for phase, helper_failure in _failures_of(context, control)
        ):
            return control
    return None


def helpers_of(sample: Sample) -> list[Op]:
    probe = sample.probe
    if probe.op.suite == "models" or probe.op.name in _WHOLE_MODELS or probe.op.needs_cold_process:
        return []
    own_name = probe.binding.api.rpartition(".")[2]
    inputs = () if own_name.endswith("etitem__") else tuple(sample.call.inputs)
    names = _ops_in(probe.target.backend, sample.source(), own_name, inputs)
    ops = [catalogue.OPS[name] for name in names if name != probe.op.name]
    return [op for op in ops if op.suite != "optimizers"]  # an optimizer that is resumed is the subject itself


@lru_cache(maxsize=256)
def _ops_in(backend: Backend, source: str, own_name: str, inputs: tuple[str, ...]) -> list[str]:
    """It may name too many, as for the sum of two sizes. That costs a few cases, and clears nothing by itself."""
    ops: list[str | None] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr != own_name and ast.unparse(node.func).partition(".")[0] not in _HOST_MODULES:
                ops.append(op_named(backend, node.func.attr))
        elif isinstance(node, ast.Subscript) and ast.unparse(node.value) in inputs:
            ops.append("slice")
        elif isinstance(node, ast.BinOp) and not _is_constant(node):
            ops.append(_OPERATORS.get(type(node.op)))
    return [op for op in dict.fromkeys(ops) if op]


def _is_constant(expression: ast.AST) -> bool:
    return not any(isinstance(node, ast.Name) and node.id not in _HOST_MODULES for node in ast.walk(expression))


def _control(probe: Probe, helper: Op) -> Probe | None:
    """Its plainest variant, in the dtype and mode of the probe that calls it."""
    mode = "graph" if probe.mode == "graph" else "eager"
    dtype = "float32" if probe.mode == "amp" else probe.dtype
    variant, bindings = helper.variants[0], probe.target.backend.bindings_of(helper.name)
    if not bindings or dtype not in helper.dtypes_of(variant) or mode not in helper.modes:
        return None
    return Probe(probe.target, helper, bindings[0], variant, dtype, mode)


def _failures_of(context: ProbeContext, control: Probe) -> Sequence[tuple[str, Outcome]]:
    key = control.op.name, control.dtype, control.mode
    if key not in context.helper_failures:
        context.helper_failures[key] = list(_run(context, control))
    return context.helper_failures[key]


def _run(context: ProbeContext, control: Probe) -> Iterator[tuple[str, Outcome]]:
    """A known defect has its own condition, so it says nothing of the calls that a probe makes."""
    refusals = 0
    for sample in itertools.islice(_samples(context, control), control.case_count):
        outcomes = context.session.run(sample)
        for phase, outcome in outcomes.items():
            if outcome.verdict != "pass" and not context.known_defect(sample, phase, outcome):
                yield phase, outcome
        if outcome_in(outcomes, "forward").verdict == "unsupported":
            refusals += 1
        if outcome_in(outcomes, "backward").costs_worker or refusals == REFUSALS_OF_A_DTYPE:
            return


def _samples(context: ProbeContext, control: Probe) -> Iterator[Sample]:
    for case in case_files.fullest_first(case_files.read(case_files.STORED, control.op.name)[control.variant.name]):
        with contextlib.suppress(Inapplicable):
            if not context.is_hazardous(sample := Sample(control, case)):
                yield sample


def _accounts_for(phase: str, helper_failure: Outcome, failure: Failure) -> bool:
    """An error must be the very same. A wrong value may come out of the probe as any other wrong value."""
    if phase == "backward" and failure.phase == "forward":
        return False
    if failure.outcome.verdict in _WRONG_VALUES:
        return helper_failure.verdict in ("wrong", failure.outcome.verdict)
    return helper_failure.signature == failure.outcome.signature
