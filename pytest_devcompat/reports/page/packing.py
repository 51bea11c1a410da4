"""The page's data. The index is unpacked first, then the texts to search, and an op's details on a click."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec

from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding, Row
from pytest_devcompat.reports.report import SIGNS, Report
from pytest_devcompat.reports.summary import ON_CPU

LONGEST_SEARCHED = 300
"""Characters of a message. The details have all of it."""


class _Numbering(dict[Hashable, int]):
    """Gives each value a number on first sight, so that it is stored once."""

    def __missing__(self, value: Hashable) -> int:
        number = self[value] = len(self)
        return number


def pack(report: Report) -> dict[str, str]:
    """By element ID. In the index and the details alike, cells follow their rows, and rows their ops."""
    by_op: dict[str, dict[Row, list[Cell]]] = {}
    for target in report.names:
        for row, cell in report.rows[target].items():
            by_op.setdefault(row[0], {}).setdefault(row, []).append(cell)
    columns = {target: number for number, target in enumerate(report.names)}
    ranks = {verdict: rank for rank, verdict in enumerate(VERDICTS)}
    words, texts = _Numbering(), _Numbering()
    ops, rows, details = [], [], []
    cells: list[int] = []
    for op in sorted(by_op):
        own = {row: by_op[op][row] for row in sorted(by_op[op], key=lambda row: (*row[:4], row[4] != "forward"))}
        ops.append([op, report.titles.get(op, ""), len(own)])
        rows += [number for row, in_row in own.items() for number in (*map(words.__getitem__, row[1:]), len(in_row))]
        in_op = [cell for in_row in own.values() for cell in in_row]
        for cell in in_op:
            cells += columns[cell.target], ranks[cell.verdict], texts[_searched(cell)]
        details.append(_packed(_details(report, in_op)))
    index = {
        "targets": [_target(report, target) for target in report.names],
        "verdicts": [[verdict, SIGNS[verdict][0]] for verdict in VERDICTS],
        "known": {name: [text, _condition(report, name)] for name, text in report.matrix.known_defects.items()},
        "onCpu": ON_CPU,
        **{"ops": ops, "words": list(words), "rows": rows, "cells": cells},
    }
    blocks = {f"op-{number}": block for number, block in enumerate(details)}
    return {"index": _packed(index), "texts": _packed(list(texts)), **blocks}


def _target(report: Report, target_id: str) -> dict[str, Any]:
    target = report.matrix.targets[target_id]
    return {
        "name": report.names[target_id],
        "framework": target.framework,
        "version": target.version,
        "device": "emulated " * target.emulated + target.device,
        "kind": kind_of(target),
        "machine": machine_of(target_id, target),
        "odd": any(outlier.target == target_id for outlier in report.outliers),
    }


def _condition(report: Report, known: str) -> str:
    """No condition is worked out for a known defect, since its entry has one."""

    def in_words(test: Any) -> str:
        if isinstance(test, dict):
            return " and ".join(f"at {'least' if end == 'min' else 'most'} {value}" for end, value in test.items())
        return " or ".join(map(in_words, test)) if isinstance(test, list) else json.dumps(test).strip('"')

    tests = report.defects[known].when if known in report.defects else {}
    return "when " * bool(tests) + ", and ".join(f"{name} is {in_words(test)}" for name, test in tests.items())


def _searched(cell: Cell) -> str:
    if not cell.findings:
        return cell.api
    said = (f"{f.known or ''} {f.condition or ''} {f.message[:LONGEST_SEARCHED]}" for f in cell.findings)
    return " ".join((cell.api, *said))


def _details(report: Report, cells: Sequence[Cell]) -> dict[str, Any]:
    """Scripts are mostly the same functions, so they are stored as lists of parts."""
    parts = _Numbering()
    scripts: dict[str, list[int] | None] = {}
    for name in {finding.repro: None for cell in cells for finding in cell.findings}:
        script = report.stored.read(name)
        scripts[name] = None if script is None else list(map(parts.__getitem__, script.split(b"\n\n\n")))
    return {
        "cells": [[c.api, c.cases, c.reason, c.notes, list(map(_finding, c.findings))] for c in cells],
        "scripts": scripts,
        "parts": [part.decode(errors="replace") for part in parts if isinstance(part, bytes)],
    }


def _finding(f: Finding) -> list[Any]:
    return [
        f.verdict,
        f.message,
        f.condition,
        f.on_cpu,
        f.known,
        f.workarounds,
        f.case,
        f.cases,
        f.repro,
    ]


def _packed(value: Any) -> str:
    """Base64 has no character that could end its element."""
    try:
        content = msgspec.json.encode(value)
    except UnicodeEncodeError:
        content = json.dumps(value).encode()
    return base64.b64encode(zlib.compress(content, 1)).decode()
