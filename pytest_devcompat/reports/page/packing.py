"""Packs a matrix into the data blocks of the page, which `data.js` and `details.js` read.

A page can hold 200,000 cells, so the browser unpacks only what it needs:

- `index` has what the grid shows. It is unpacked at once.
- `texts` has what the search looks through. It is unpacked after the grid is drawn.
- `op-0`, `op-1` and so on have each op's findings and scripts. One is unpacked on a click.

In the index and in the details alike, cells are in the order of their rows, and rows in the order of their ops.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from pytest_devcompat.matrix.naming import device_of, kind_of, machine_of
from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding, Row, scripts_of
from pytest_devcompat.matrix.verdicts import rank
from pytest_devcompat.reports.report import LEGEND, Report
from pytest_devcompat.reports.wording import ON_CPU, on_other_card

LONGEST_SEARCHED = 300
"""The search looks at this many characters of a message. The details have all of it."""

_BETWEEN_SCRIPT_PARTS = b"\n\n\n"
_RANGE_ENDS = {"min": "at least", "max": "at most"}

Value = TypeVar("Value", bound=Hashable)


class _FindingDetails(msgspec.Struct, rename="camel", omit_defaults=True):
    """What `details.js` shows of a finding. A field with its default is left out, which keeps the page small."""

    verdict: str
    message: str
    workarounds: list[str]
    choices: dict[str, Any]
    cases: int
    script: str
    condition: str | None = None
    known: str | None = None
    on_cpu: str | None = None
    other_card: str | None = None
    passes_on_other_card: bool = False


class _CellDetails(msgspec.Struct, rename="camel", omit_defaults=True):
    """What `details.js` shows of a cell."""

    api: str
    cases: int
    notes: list[str]
    findings: list[_FindingDetails]
    reason: str | None = None
    ran_on: str | None = None


class _Table(Generic[Value]):
    """Stores each distinct value once. Other data refers to a value by its place in the table."""

    def __init__(self) -> None:
        self._places: dict[Value, int] = {}

    def place_of(self, value: Value) -> int:
        return self._places.setdefault(value, len(self._places))

    def values(self) -> list[Value]:
        return list(self._places)


class _Index:
    """The grid as flat lists of numbers, which are small and quick to parse."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._columns = {target_id: column for column, target_id in enumerate(report.names)}
        self._ops: list[dict[str, Any]] = []
        self._words: _Table[str] = _Table()
        self._rows: list[int] = []
        """Five numbers for each row: its variant, dtype, mode and phase in the table of words, and its cell count."""
        self._cells: list[int] = []
        """Three numbers for each cell: its column, the rank of its verdict, and its place in the table of texts."""
        self.texts: _Table[str] = _Table()

    def add_op(self, op: str, rows: Mapping[Row, Sequence[Cell]]) -> None:
        self._ops.append({"name": op, "title": self._report.titles.get(op, ""), "rowCount": len(rows)})
        for (_, *words), cells in rows.items():
            self._rows += [self._words.place_of(word) for word in words]
            self._rows.append(len(cells))
            for cell in cells:
                text = self.texts.place_of(_searched_text(cell))
                self._cells += [self._columns[cell.target], rank(cell.verdict), text]

    def content(self) -> dict[str, Any]:
        report = self._report
        return {
            "targets": [_target(report, target_id) for target_id in report.names],
            "verdicts": [{"name": verdict, "sign": LEGEND[verdict].sign} for verdict in VERDICTS],
            "known": {name: _known_defect(report, name) for name in report.matrix.known_defects},
            "ops": self._ops,
            "words": self._words.values(),
            "rows": self._rows,
            "cells": self._cells,
        }


def pack(report: Report) -> dict[str, str]:
    """The content of each block, by the ID of its element."""
    rows_by_op: dict[str, dict[Row, list[Cell]]] = {}
    for target_id in report.names:
        for row, cell in report.rows[target_id].items():
            rows_by_op.setdefault(cell.op, {}).setdefault(row, []).append(cell)

    index = _Index(report)
    details = {}
    for number, op in enumerate(sorted(rows_by_op)):
        rows = {row: rows_by_op[op][row] for row in sorted(rows_by_op[op], key=_forward_first)}
        index.add_op(op, rows)
        cells = [cell for cells_of_row in rows.values() for cell in cells_of_row]
        details[f"op-{number}"] = _packed(_op_details(report, cells))
    return {"index": _packed(index.content()), "texts": _packed(index.texts.values()), **details}


def _forward_first(row: Row) -> tuple[object, ...]:
    _, variant, dtype, mode, phase = row
    return variant, dtype, mode, phase != "forward"


def _target(report: Report, target_id: str) -> dict[str, Any]:
    target = report.matrix.targets[target_id]
    return {
        "name": report.names[target_id],
        "framework": target.framework,
        "version": target.version,
        "device": device_of(target),
        "kind": kind_of(target),
        "machine": machine_of(target_id, target),
        "odd": any(outlier.target == target_id for outlier in report.outliers),
    }


def _known_defect(report: Report, name: str) -> dict[str, str]:
    """A run works out no condition for a known defect, so the page takes that from the defect's entry."""
    tests = report.defects[name].when if name in report.defects else {}
    clauses = [f"{choice} is {_test_in_words(test)}" for choice, test in tests.items()]
    condition = f"when {', and '.join(clauses)}" if clauses else ""
    return {"summary": report.matrix.known_defects[name], "condition": condition}


def _test_in_words(test: Any) -> str:
    if isinstance(test, dict):
        return " and ".join(f"{_RANGE_ENDS[end]} {value}" for end, value in test.items())
    if isinstance(test, list):
        return " or ".join(_test_in_words(value) for value in test)
    return json.dumps(test).strip('"')


def _searched_text(cell: Cell) -> str:
    parts = [cell.api]
    for finding in cell.findings:
        parts += [finding.known or "", finding.condition or "", finding.message[:LONGEST_SEARCHED]]
    return " ".join(parts)


def _op_details(report: Report, cells: Sequence[Cell]) -> dict[str, Any]:
    # The scripts of an op mostly consist of the same functions, so each is stored as a list of shared parts.
    parts: _Table[bytes] = _Table()
    scripts = {}
    for name in scripts_of(cells):
        source = report.stored.read(name)
        if source is not None:
            scripts[name] = [parts.place_of(part) for part in source.split(_BETWEEN_SCRIPT_PARTS)]
    return {
        "cells": [_cell_details(cell) for cell in cells],
        "scripts": scripts,
        "parts": [part.decode(errors="replace") for part in parts.values()],
    }


def _cell_details(cell: Cell) -> _CellDetails:
    return _CellDetails(
        api=cell.api,
        cases=cell.cases,
        notes=cell.notes,
        findings=[_finding_details(finding) for finding in cell.findings],
        reason=cell.reason,
        ran_on=cell.ran_on,
    )


def _finding_details(finding: Finding) -> _FindingDetails:
    return _FindingDetails(
        verdict=finding.verdict,
        message=finding.message,
        workarounds=finding.workarounds,
        choices=finding.case,
        cases=finding.cases,
        script=finding.repro,
        condition=finding.condition,
        known=finding.known,
        on_cpu=ON_CPU.get(finding.on_cpu, finding.on_cpu) if finding.on_cpu else None,
        other_card=on_other_card(finding.other_card) if finding.other_card else None,
        passes_on_other_card=finding.passes_on_other_card,
    )


def _packed(value: Any) -> str:
    """Compressed JSON in Base64, which has no character that could end its HTML element."""
    try:
        content = msgspec.json.encode(value)
    except UnicodeEncodeError:  # A message holds a lone surrogate, which Python's own encoder can escape.
        content = json.dumps(msgspec.to_builtins(value)).encode()
    return base64.b64encode(zlib.compress(content, zlib.Z_BEST_SPEED)).decode()
