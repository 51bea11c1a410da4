"""The order of the verdicts, and which of them turn a run red."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding

_RANKS = {verdict: place for place, verdict in enumerate(VERDICTS)}
_ALWAYS_RED = ("crash", "timeout", "wrong", "error")
_OFTEN_MISSING_DTYPES = ("float64", "bfloat16")
"""Many cards have no kernels for these by design."""


def rank(verdict: str) -> int:
    """0 for the worst verdict, so that sorting by rank puts the worst first."""
    return _RANKS[verdict]


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=rank, default="pass")


def is_worse(verdict: str, other: str) -> bool:
    return rank(verdict) < rank(other)


def is_red(cell: Cell, finding: Finding, fail_on: Collection[str] = ()) -> bool:
    """Verdicts in `fail_on` replace the default rule. A known defect is spared unless `fail_on` has "known"."""
    if finding.known and "known" not in fail_on:
        return False
    chosen_verdicts = set(fail_on) - {"known"}
    if chosen_verdicts:
        return finding.verdict in chosen_verdicts
    if finding.verdict == "unsupported":
        return finding.on_cpu == "passes" and cell.dtype not in _OFTEN_MISSING_DTYPES
    return finding.verdict in _ALWAYS_RED


def status(cell: Cell, fail_on: Collection[str] = ()) -> str:
    """What pytest shows: passed, failed, xfailed or skipped."""
    if not cell.was_run and "not-run" in fail_on:
        return "failed"
    if any(is_red(cell, finding, fail_on) for finding in cell.findings):
        return "failed"
    return status_if_forgiven(cell)


def status_if_forgiven(cell: Cell) -> str:
    """What pytest shows for a cell that does not fail the run."""
    if not cell.was_run:
        return "skipped"
    return "xfailed" if cell.findings else "passed"
