"""The verdicts, and which of them turn a run red."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding

_ALWAYS_RED = ("crash", "timeout", "wrong", "error")
_OFTEN_MISSING_DTYPES = ("float64", "bfloat16")


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=VERDICTS.index, default="pass")


def is_worse(verdict: str, other: str) -> bool:
    return VERDICTS.index(verdict) < VERDICTS.index(other)


def is_red(cell: Cell, finding: Finding, fail_on: Collection[str] = ()) -> bool:
    """`fail_on` replaces the default rule. It spares known defects unless it includes "known"."""
    if finding.known and "known" not in fail_on:
        return False
    if set(fail_on) - {"known"}:
        return finding.verdict in fail_on
    if finding.verdict == "unsupported":
        return finding.on_cpu == "passes" and cell.dtype not in _OFTEN_MISSING_DTYPES
    return finding.verdict in _ALWAYS_RED


def status(cell: Cell, fail_on: Collection[str] = ()) -> str:
    """What pytest shows: passed, failed, xfailed or skipped."""
    if cell.verdict == "not-run":
        return "failed" if "not-run" in fail_on else "skipped"
    if any(is_red(cell, finding, fail_on) for finding in cell.findings):
        return "failed"
    return "xfailed" if cell.findings else "passed"
