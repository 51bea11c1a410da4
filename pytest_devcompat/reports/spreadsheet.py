"""One row of CSV for each cell."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from pytest_devcompat.matrix.naming import machine_of
from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.reports.report import Report

_TARGET_COLUMNS = ("target", "machine", "framework", "version", "device")
_CELL_COLUMNS = ("op", "variant", "dtype", "mode", "phase", "verdict", "api", "reason", "cases")
_FINDING_COLUMNS = ("known", "condition", "message", "workarounds", "repro", "on_cpu", "other_card")
_COLUMNS = (*_TARGET_COLUMNS, *_CELL_COLUMNS, *_FINDING_COLUMNS, "ran_on")
"""A new column goes at the end, since a user's script may take a column by its number."""

# Excel also computes a field that starts with the full-width form of = + - or @.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_BYTE_ORDER_MARK = "\ufeff"


def spreadsheet(report: Report) -> str:
    lines = [_line(_COLUMNS)]
    for target_id in report.names:
        target = report.matrix.targets[target_id]
        target_fields = [target_id, machine_of(target_id, target), target.framework, target.version, target.device]
        for row, cell in report.rows[target_id].items():
            cell_fields = [*row, cell.verdict, cell.api, cell.reason or "", str(cell.cases)]
            finding_fields = _fields_of_findings(cell.findings)
            lines.append(_line([*target_fields, *cell_fields, *finding_fields, cell.ran_on or ""]))
    content = "".join(lines)
    # Without the mark, Excel reads UTF-8 as the local code page.
    return content if content.isascii() else _BYTE_ORDER_MARK + content


def _line(fields: Sequence[str]) -> str:
    return ",".join(map(_as_inert_field, fields)) + "\r\n"


@lru_cache(maxsize=4096)
def _as_inert_field(text: str) -> str:
    """A field that a spreadsheet shows and never computes. Most texts repeat, so this is quicker than `csv`."""
    field = text.replace("\0", " ").replace('"', '""')
    if _FORMULA.match(text):
        field = f"'{field}"
    return f'"{field}"' if _NEEDS_QUOTES.search(field) else field


def _fields_of_findings(findings: Sequence[Finding]) -> list[str]:
    """A cell's findings share its row. In each field, each finding has a line of its own."""
    if not findings:
        return [""] * len(_FINDING_COLUMNS)
    columns = zip(*(_fields_of_finding(finding) for finding in findings), strict=True)
    return ["\n".join(column) if any(column) else "" for column in columns]


def _fields_of_finding(finding: Finding) -> list[str]:
    other_card = finding.other_card
    return [
        finding.known or "",
        finding.condition or "",
        finding.message,
        "; ".join(finding.workarounds),
        finding.repro,
        finding.on_cpu or "",
        f"{other_card.result} on {other_card.device}" if other_card else "",
    ]
