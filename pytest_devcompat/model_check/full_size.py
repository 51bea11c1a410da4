"""Repeats a traced call on a card, at its own size and with made-up values, and compares it with the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import msgspec
import numpy as np

from pytest_devcompat.engine.checking import judge
from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.process import Message
from pytest_devcompat.engine.execution.session import DeviceSession
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.matrix.folder import write_script
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.matrix.records import Cell, Finding
from pytest_devcompat.model_check import ties
from pytest_devcompat.model_check.call_script import script_text
from pytest_devcompat.model_check.call_source import CallSource, CannotRepeat
from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.dtypes import FORMATS, HALVES, Array
from pytest_devcompat.privacy import scrub
from pytest_devcompat.worker.stand_ins import distance, made_up

LIMITS = {
    **dict.fromkeys(("float64", "float32", "complex128", "complex64"), (1e-3, 2e-2)),
    "float16": (2e-2, 0.1),
    "bfloat16": (0.1, 0.15),
}
"""The distance from the CPU's result up to which a result is right, and up to which it is imprecise.

Half the right result is 0.25 away, so no limit may come near that.
"""
NUDGES = 3
RANDOM = "its values are random, so only its shape and where it ran were checked"
TIED = "in half precision equal maxima leave this result open, so its values were not compared"
UNSTEADY = "a rounding of its inputs changes this result too much for its values to be compared"


def cells_of(need: Need, context: ProbeContext, probe: Probe) -> list[Cell]:
    try:
        if need.api not in context.session.traceable:
            raise CannotRepeat("it is no public API of this release")
        return _Comparison(need, context, probe).cells()
    except CannotRepeat as obstacle:
        reason = Reason(NotRun.CANNOT_REPEAT, scrub(f"not compared with the CPU: {obstacle}"))
        return [probe.not_run(phase, reason) for phase in probe.phases]


class _Comparison:
    def __init__(self, need: Need, context: ProbeContext, probe: Probe) -> None:
        assert context.cpu_session
        self._need, self._context, self._probe, self._cpu = need, context, probe, context.cpu_session
        self._own, self._wide = (CallSource(probe.target.backend, need, widened) for widened in (False, True))
        self._notes: dict[str, None] = {}
        self._specs = [msgspec.to_builtins(tensor) for tensor in need.tensors]
        if need.op == "ctc_loss" and self._specs[1:]:  # the labels are padded with blanks, which no label may hold
            low, high = self._specs[1]["range"]
            blank = need.attributes.get("blank", 0)
            self._specs[1] |= {"range": [low + (low == blank < high), high - (low < blank == high)], "apart": []}
        upstream = (msgspec.structs.replace(t, values="any", parameter=False) for t in self._own.differentiated)
        self._specs += map(msgspec.to_builtins, upstream)
        self._arrays = [made_up(spec, seed) for seed, spec in enumerate(self._specs)]
        self._expected = self._on_cpu(self._arrays)

    def cells(self) -> list[Cell]:
        outcomes = self._outcomes(self._own, self._need.mode)
        if any(outcome.symptom == "out-of-memory" for outcome in outcomes.values()):
            raise CannotRepeat("the card ran out of memory; a probe may take only a part of it")
        failed = any(outcome.verdict not in ("pass", "timeout") for outcome in outcomes.values())
        again = self._outcomes(self._own, self._need.mode) if failed else {}
        if failed:
            self._clear_helper()
        cells: list[Cell] = []
        for phase in self._probe.phases:
            cell = self._probe.not_run(phase, None)
            cell.cases, cell.case_sets = 1, {self._need.id: 1}
            cell.set_notes(Note(NoteKind.NOT_COMPARED, text) for text in self._notes)
            if phase in outcomes:
                outcome = outcomes[phase]
                cell.verdict, cell.computed_on_device = outcome.verdict, int(outcome.verdict == "pass")
                cell.findings = [] if outcome.verdict == "pass" else [self._finding(phase, outcome, again)]
            elif findings := cells[0].findings:
                cell.verdict = cells[0].verdict
                cell.findings = [findings[0].for_backward()]
            else:
                cell.cases = 0
                cell.set_reason(Reason(NotRun.CANNOT_REPEAT, "the shape of its result depends on the values"))
            cells.append(cell)
        return cells

    def _run(
        self, session: DeviceSession, source: CallSource, mode: str, arrays: Sequence[Array]
    ) -> list[Message | Outcome]:
        header = {
            **{"source": source.text, "dtypes": source.dtypes, "mode": mode, "compile": mode == "graph"},
            **{"trainable": source.trainable * (len(self._probe.phases) > 1), "with_modes": False},
            **{"earlier_call": False, "shapes": [tensor.tensor for tensor in source.results]},
            "casts": self._need.casts,
        }
        return session.run_request((header, list(arrays)))

    def _on_cpu(self, arrays: Sequence[Array]) -> list[list[Array]]:
        replies = self._run(self._cpu, self._wide, "eager", arrays)
        if isinstance(replies[-1], Outcome):
            raise CannotRepeat(f"with made-up values it fails there too ({replies[-1].message})")
        return [reply[1] for reply in replies if not isinstance(reply, Outcome)]

    def _outcomes(self, source: CallSource, mode: str) -> Outcomes:
        session, backend = self._context.session, self._probe.target.backend
        replies = dict(zip(self._probe.phases, self._run(session, source, mode, self._arrays), strict=False))
        logs = {phase: reply[0]["log"] for phase, reply in replies.items() if not isinstance(reply, Outcome)}
        kernels = judge.kernels_by_phase(
            *(judge.fallback_kernels(backend, logs.get(p, "")) for p in ("forward", "backward"))
        )
        outcomes = {}
        for place, (phase, reply) in enumerate(replies.items()):
            if isinstance(reply, Outcome):
                outcomes[phase] = reply
            elif place < len(self._expected):
                outcome = self._compared(place, reply[1], source)
                # A framework keeps sizes and the like on the host by design.
                places = [
                    at
                    for at, array in zip(reply[0]["devices"], reply[1], strict=True)
                    if array.dtype.kind == "f" and array.size
                ]
                outcomes[phase] = judge.with_placement(outcome, session.device, kernels[phase], places)
        return outcomes

    def _compared(self, place: int, observed: list[Array], source: CallSource) -> Outcome:
        worst, right, imprecise = Outcome(), *self._limits(source)
        for number, (array, expected) in enumerate(zip(observed, self._expected[place], strict=True)):
            name, dtype = self._result(place, number, source)
            if distance(array, expected, dtype) <= right:
                continue
            if array.shape != expected.shape:
                return Outcome("wrong", "shape", f"{name} has shape {array.shape}, and {expected.shape} on the CPU")
            if self._is_random:
                self._notes[RANDOM] = None
                continue
            if self._has_ties and (place or "float" not in dtype):
                apart = self._apart_but_for_ties(place, number, array, dtype)
            else:
                apart = self._apart_beyond_rounding(place, number, array, dtype, imprecise)
            message = f"{name} differs from the CPU's" + (f" by {100 * apart:.3g}%" if apart < 10 else "")
            if apart > imprecise:
                return Outcome("wrong", "value", message)
            worst = Outcome("imprecise", "precision", message) if apart > right else worst
        return worst

    def _apart_beyond_rounding(self, place: int, number: int, array: Array, dtype: str, limit: float) -> float:
        expected, slack = self._expected[place][number], self._slack[place][number]
        apart = distance(array, expected, dtype, slack)
        nonsense = expected / 2 if expected.dtype.kind == "f" else np.zeros_like(expected)
        if apart <= limit and distance(nonsense, expected, dtype, slack) <= limit:
            self._notes[UNSTEADY] = None
        return apart

    def _apart_but_for_ties(self, place: int, number: int, array: Array, dtype: str) -> float:
        expected, untied = self._expected[place][number], self._without_ties[place][number]
        if place == 0:
            agrees = ties.pick_equal_values(array, expected, untied, self._arrays[0])
            if agrees is None:
                self._notes[TIED] = None
            return np.inf if agrees is False else 0.0
        x = self._arrays[self._own.trainable[number]]
        found = ties.by_value(array, x)
        apart = min(distance(found, ties.by_value(right, x), dtype) for right in (expected, untied))
        # Some kernels give the whole gradient to each of the equal values.
        if apart > LIMITS[dtype][0] and np.abs(array).sum(dtype="float64") > np.abs(expected).sum(dtype="float64"):
            self._notes[TIED] = None
            return 0.0
        return apart

    def _result(self, place: int, number: int, source: CallSource) -> tuple[str, str]:
        tensor = self._need.tensors[source.trainable[number]] if place else source.results[number]
        name = f"the gradient of input {source.trainable[number]}" if place else f"result {number}"
        return (
            name,
            self._probe.dtype if "float" in tensor.dtype and source is self._own and self._is_half else tensor.dtype,
        )

    def _limits(self, source: CallSource) -> tuple[float, float]:
        half = next((t.dtype for t in self._need.results if t.dtype in HALVES), self._probe.dtype)
        return LIMITS.get(half if source is self._own else "float32", LIMITS["float32"])

    @property
    def _is_half(self) -> bool:
        return self._probe.dtype in HALVES

    @property
    def _has_ties(self) -> bool:
        return self._is_half and ties.picks_elements(self._need)

    @cached_property
    def _is_random(self) -> bool:
        op = catalogue.OPS.get(self._need.op or "")
        draws = op is not None and op.suite == "random" and op.name != "dropout"
        again = self._expected if draws else self._on_cpu(self._arrays)
        return draws or not all(
            np.array_equal(a, b, equal_nan=True) for a, b in zip(again[0], self._expected[0], strict=True)
        )

    @cached_property
    def _slack(self) -> list[list[Array]]:
        """How far the CPU's own results move when its inputs are off by a rounding. No device can be held closer."""
        slack = [[np.zeros(array.shape, "float32") for array in arrays] for arrays in self._expected]
        roundoff = max(FORMATS.get(self._probe.dtype, FORMATS["float32"]).roundoff, 2.0**-20)
        for seed in range(NUDGES):
            for own, moved, expected in zip(slack, self._nudged_on_cpu(roundoff, seed), self._expected, strict=False):
                for number, (a, b) in enumerate(zip(moved, expected, strict=True)):
                    with np.errstate(all="ignore"), contextlib.suppress(ValueError):
                        own[number] = np.fmax(own[number], 4 * np.abs(a.astype("float64") - b))
        return slack

    @cached_property
    def _without_ties(self) -> list[list[Array]]:
        """The CPU's results for inputs that are moved by less than half precision can tell."""
        return self._nudged_on_cpu(2.0**-14, 0)

    def _nudged_on_cpu(self, share: float, seed: int) -> list[list[Array]]:
        random = np.random.default_rng(seed)
        nudged = [
            (a * (1 + share * random.uniform(-1, 1, a.shape))).astype(a.dtype) if a.dtype.kind == "f" else a
            for a in self._arrays
        ]
        return self._on_cpu(nudged)

    def _clear_helper(self) -> None:
        """An in-place call is given `x * 1`, since a framework lets nothing change an input that takes a gradient."""
        if not (self._need.in_place and "float" in self._need.dtype):
            return
        x = msgspec.to_builtins(msgspec.structs.replace(self._need.tensors[0], trainable=self._need.backward))
        api = f"{self._probe.target.backend.name}.Tensor.__mul__"
        copying = Need(api, mode=self._need.mode, backward=self._need.backward, args=[x, 1], result=x)
        control = _Comparison(copying, self._context, self._probe)
        for outcome in control._outcomes(control._own, copying.mode).values():
            if outcome.verdict != "pass":
                raise CannotRepeat(f"the probe's helper x * 1 fails by itself ({outcome.message})")

    def _finding(self, phase: str, outcome: Outcome, again: Outcomes) -> Finding:
        repeats = phase in again and again[phase].signature == outcome.signature
        blame = (
            "unconfirmed"
            if not again
            else "seen-once"
            if not repeats
            else "alone"
            if outcome.costs_worker
            else "repeated"
        )
        on_cpu = self._same_call_on_cpu(outcome)
        if outcome.verdict == "imprecise" and not self._is_half:
            switch = self._probe.target.backend.devices.precision_switch(self._context.session.device)
            outcome = replace(outcome, message=outcome.message + f". Likely cause: {switch}" * bool(switch))
        text = script_text(
            self._probe, phase, outcome, (self._own, self._wide), self._specs, self._limits(self._own)[0]
        )
        stem = f"{self._probe.target.backend.name}_{self._probe.op.name.lower()}_{outcome.verdict}"
        return Finding(
            verdict=outcome.verdict,
            symptom=outcome.symptom,
            message=scrub(outcome.message),
            case={},
            cases=1,
            known=None,
            blame=blame,
            history=[],
            condition=None,
            repro=write_script(self._context.settings.report, stem, text),
            on_cpu=on_cpu,
            workarounds=self._workarounds(phase, outcome, on_cpu) if repeats else [],
        )

    def _same_call_on_cpu(self, outcome: Outcome) -> str:
        """The CPU has run it in eager mode and at full precision. A graph that fails there too is our own."""
        if outcome.raised and self._need.mode == "graph":
            last = self._run(self._cpu, self._wide, "graph", self._arrays)[-1]
            if isinstance(last, Outcome):
                raise CannotRepeat(f"compiled by itself it fails there too ({last.message})")
        return "passes"

    def _workarounds(self, phase: str, outcome: Outcome, on_cpu: str) -> list[str]:
        def cures(source: CallSource, mode: str) -> bool:
            outcomes = self._outcomes(source, mode)
            return phase in outcomes and all(other.verdict == "pass" for other in outcomes.values())

        found = ["use float32"] * (self._is_half and cures(self._wide, self._need.mode))
        found += ["use eager mode"] * (self._need.mode == "graph" and cures(self._own, "eager"))
        return found + ["run this op on the CPU" + " in float32" * self._is_half] * (outcome.verdict != "fallback")
