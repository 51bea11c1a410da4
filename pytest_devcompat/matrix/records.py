"""The records of `matrix.json`. `schema.json` says what each field means."""

from __future__ import annotations

from typing import Any, TypedDict

FORMAT = 1
INHERITED = "forward fails first: "
"""Starts the message of a finding that a backward cell has from its forward one."""
OUT_OF_TIME = "the time budget"
"""Starts the reason, or the note, of a cell that the budget kept from running in full."""
NO_EFFECT = "mixed precision had no effect"
"""Starts the reason, or the note, of an amp cell that was computed in float32."""

CellKey = tuple[str, str, str, str, str, str]


class Finding(TypedDict):
    verdict: str
    symptom: str
    message: str
    case: dict[str, Any]
    cases: int
    repro: str
    known: str | None
    blame: str
    history: list[dict[str, Any]]
    condition: str | None
    on_cpu: str | None
    workarounds: list[str]


class Cell(TypedDict):
    target: str
    op: str
    variant: str
    dtype: str
    mode: str
    phase: str
    verdict: str
    cases: int
    computed_on_device: int
    api: str
    error_over_bound: float | None
    reason: str | None
    notes: list[str]
    findings: list[Finding]


class Target(TypedDict):
    framework: str
    version: str
    device: str
    device_name: str | None
    emulated: bool
    level: str
    python: str
    numpy: str
    host: dict[str, Any]
    toolkit: dict[str, str]
    flags: dict[str, str]
    fallback_detection: dict[str, str]


class Timing(TypedDict):
    target: str
    op: str
    mode: str
    first_call: float
    new_shape: float | None


class Matrix(TypedDict):
    format: int
    complete: bool
    devcompat: str
    created: str
    seed: int
    cases_digest: str
    selection: dict[str, Any]
    problems: list[str]
    notes: list[str]
    known_defects: dict[str, str]
    stale_known_defects: dict[str, list[str]]
    targets: dict[str, Target]
    timings: list[Timing]
    cells: list[Cell]


def key_of(cell: Cell) -> CellKey:
    return cell["target"], cell["op"], cell["variant"], cell["dtype"], cell["mode"], cell["phase"]
