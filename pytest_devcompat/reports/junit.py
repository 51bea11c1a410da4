"""JUnit XML: a suite for each target, and a test with properties for each cell."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pytest_devcompat.matrix.records import Cell, Row
from pytest_devcompat.matrix.verdicts import status
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.wording import one_line


def properties(cell: Cell) -> list[tuple[str, str]]:
    """Also those of a cell's test in pytest's own `--junitxml`."""
    named = [
        *(("target", cell.target), ("op", cell.op), ("variant", cell.variant), ("dtype", cell.dtype)),
        *(("mode", cell.mode), ("phase", cell.phase), ("verdict", cell.verdict)),
        ("cases", str(cell.cases)),
    ]
    for finding in cell.findings:
        about = ("known", finding.known), ("condition", finding.condition), ("repro", finding.repro)
        named += [(name, value) for name, value in about if value]
    return named


def junit(report: Report) -> str:
    lines = ['<?xml version="1.0" encoding="utf-8"?>', '<testsuites name="pytest-devcompat">']
    if warnings := report.warnings:
        lines.append(f'<testsuite name="the run" tests="{len(warnings)}" errors="{len(warnings)}">')
        lines += [f"<testcase name={_quoted(text)}><error message={_quoted(text)}/></testcase>" for text in warnings]
        lines.append("</testsuite>")
    for target_id, name in report.names.items():
        lines += _suite(report, target_id, name)
    return "\n".join([*lines, "</testsuites>\n"])


def _suite(report: Report, target_id: str, name: str) -> Iterator[str]:
    cells, target = report.rows[target_id], report.matrix.targets[target_id]
    outcomes = {row: status(cell) for row, cell in cells.items()}
    counts = Counter(outcomes.values())
    totals = f'tests="{len(cells)}" failures="{counts["failed"]}" skipped="{counts["skipped"] + counts["xfailed"]}"'
    yield f"<testsuite name={_quoted(name)} {totals}>"
    about = ("framework", target.framework), ("version", target.version), ("device", target.device)
    yield _properties([*about, ("python", target.python), ("numpy", target.numpy), *target.toolkit.items()])
    yield from (_test(name, row, cell, outcomes[row]) for row, cell in cells.items())
    yield "</testsuite>"


def _test(suite: str, row: Row, cell: Cell, outcome: str) -> str:
    result = ""
    if outcome != "passed":
        message = "; ".join(f"{f.verdict}: {f.message}" for f in cell.findings) or cell.reason or ""
        tag = "failure" if outcome == "failed" else "skipped"
        result = f'<{tag} type="{cell.verdict}" message={_quoted(message)}/>'
    names = f"classname={_quoted(suite)} name={_quoted('-'.join(row))}"
    return f"<testcase {names}>{_properties(properties(cell))}{result}</testcase>"


def _properties(named: Iterable[tuple[str, str]]) -> str:
    return f"<properties>{''.join(map(_property, named))}</properties>"


@lru_cache(maxsize=4096)
def _property(named: tuple[str, str]) -> str:
    return f"<property name={_quoted(named[0])} value={_quoted(named[1])}/>"


def _quoted(text: str) -> str:
    return f'"{html.escape(one_line(text))}"'
