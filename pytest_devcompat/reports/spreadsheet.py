"""One row of CSV for each cell."""

from __future__ import annotations

import re

from pytest_devcompat.matrix.naming import machine_of
from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.reports.report import Report

COLUMNS = (
    *("target", "machine", "framework", "version", "device", "op", "variant", "dtype", "mode", "phase", "verdict"),
    *("api", "reason", "cases", "known", "condition", "message", "workarounds", "repro"),
)
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NO_FINDINGS = ("",) * 5


class _Fields(dict[str, str]):
    """Each text as a field that a spreadsheet will show and not compute. `csv` would quote it anew each time."""

    def __missing__(self, text: str) -> str:
        inert = "'" * bool(_FORMULA.match(text)) + text.replace("\0", " ").replace('"', '""')
        field = self[text] = f'"{inert}"' if _NEEDS_QUOTES.search(inert) else inert
        return field


def spreadsheet(report: Report) -> str:
    """A cell's findings share its row, each on a line of its own within a field."""
    field, lines = _Fields().__getitem__, [",".join(COLUMNS)]
    for target_id in report.names:
        target = report.matrix.targets[target_id]
        about = target_id, machine_of(target_id, target), target.framework, target.version, target.device
        for row, cell in report.rows[target_id].items():
            own = cell.verdict, cell.api, cell.reason or "", str(cell.cases)
            findings = _columns(cell.findings) if cell.findings else _NO_FINDINGS
            lines.append(",".join(map(field, about + row + own + findings)))
    content = "\r\n".join([*lines, ""])
    # Without the mark, Excel reads UTF-8 as the local code page.
    return content if content.isascii() else "\ufeff" + content


def _columns(findings: list[Finding]) -> tuple[str, ...]:
    each = [(f.known or "", f.condition or "", f.message, "; ".join(f.workarounds), f.repro) for f in findings]
    return (
        each[0]
        if len(each) == 1
        else tuple("\n".join(column) if any(column) else "" for column in zip(*each, strict=True))
    )
