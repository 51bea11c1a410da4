"""The records of `matrix.json`. `schema.json` says what each field means."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypedDict

FORMAT = 1
INHERITED = "forward fails first: "
"""Starts the message of a finding that a backward cell has from its forward one."""
OUT_OF_TIME = "the time budget"
"""Starts the reason, or the note, of a cell that the budget kept from running in full."""
NO_EFFECT = "mixed precision had no effect"
"""Starts the reason, or the note, of an amp cell that was computed in float32."""
NOT_REACHED = "no case came through to this phase"
HELPER_FAILS = "the probe's helper "
"""Starts the reason of a cell that was not judged, since another op that its probe calls is at fault."""
REFUSED = "refused: "
"""Starts the note of a cell whose invalid input met an error, as it should."""
STORED_CASE = "stored"
"""The `case_set` of a finding that only a baseline's stored case brought out."""

CellKey = tuple[str, str, str, str, str, str]
Row = tuple[str, str, str, str, str]
"""A cell's key without its target."""


class _OptionalInFinding(TypedDict, total=False):
    case_set: str


class Finding(_OptionalInFinding):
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


class _OptionalInCell(TypedDict, total=False):
    case_sets: dict[str, int]
    rechecks: dict[str, int]


class Cell(_OptionalInCell):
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


class _OptionalInTarget(TypedDict, total=False):
    machine: str


class Target(_OptionalInTarget):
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


class ChangeGroup(TypedDict):
    kind: str
    worse: bool
    op: str
    before: str
    after: str
    known: str | None
    message: str
    note: str
    repro: str
    cells: int
    dtypes: list[str]
    phases: list[str]


class _OptionalInComparison(TypedDict, total=False):
    compared: int


class Comparison(_OptionalInComparison):
    before: str
    after: str
    environment: list[str]
    notes: list[str]
    groups: list[ChangeGroup]


class Conflict(TypedDict):
    cell: list[str]
    results: list[str]


class Night(TypedDict):
    created: str
    status: int
    releases: dict[str, str]


class _OptionalInMatrix(TypedDict, total=False):
    baseline: list[Comparison]
    sources: list[str]
    conflicts: list[Conflict]
    nights: list[Night]


class Matrix(_OptionalInMatrix):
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


key_of: Callable[[Cell], CellKey] = itemgetter("target", "op", "variant", "dtype", "mode", "phase")
row_of: Callable[[Cell], Row] = itemgetter("op", "variant", "dtype", "mode", "phase")


def refused_input(cell: Cell) -> bool:
    return any(note.startswith(REFUSED) for note in cell["notes"])


def is_out_of_time(cell: Cell) -> bool:
    return (cell["reason"] or "").startswith(OUT_OF_TIME)


def has_failing_helper(cell: Cell) -> bool:
    return (cell["reason"] or "").startswith(HELPER_FAILS)


def rows_by_target(matrix: Matrix) -> dict[str, dict[Row, Cell]]:
    rows: dict[str, dict[Row, Cell]] = {target: {} for target in matrix["targets"]}
    for cell in matrix["cells"]:
        rows[cell["target"]][row_of(cell)] = cell
    return rows
