"""One row of CSV for each cell."""

from __future__ import annotations

import csv
import io
import re

from pytest_devcompat.matrix.naming import machine_of
from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.matrix.reports.report import Report

COLUMNS = (
    *("target", "machine", "framework", "version", "device", "op", "variant", "dtype", "mode", "phase", "verdict"),
    *("api", "reason", "cases", "known", "condition", "message", "workarounds", "repro"),
)
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NO_FINDINGS = ("",) * 5


class _Inert(dict[str, str]):
    """Each text as a spreadsheet will show it and not compute it. Most texts come many times."""

    def __missing__(self, text: str) -> str:
        self[text] = inert = "'" * bool(_FORMULA.match(text)) + text.replace("\0", " ")
        return inert


def spreadsheet(report: Report) -> str:
    """A cell's findings share its row, each on a line of its own within a field."""
    inert, file = _Inert(), io.StringIO()
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for target_id in report.names:
        target = report.matrix["targets"][target_id]
        about = target_id, machine_of(target_id, target), target["framework"], target["version"], target["device"]
        start = [inert[text] for text in about]
        for row, cell in report.rows[target_id].items():
            own = *row, cell["verdict"], cell["api"], cell["reason"] or ""
            findings = _columns(cell["findings"]) if cell["findings"] else _NO_FINDINGS
            writer.writerow([*start, *map(inert.__getitem__, own), cell["cases"], *map(inert.__getitem__, findings)])
    content = file.getvalue()
    # Without the mark, Excel reads UTF-8 as the local code page.
    return content if content.isascii() else "\ufeff" + content


def _columns(findings: list[Finding]) -> tuple[str, ...]:
    each = [
        (f["known"] or "", f["condition"] or "", f["message"], "; ".join(f["workarounds"]), f["repro"])
        for f in findings
    ]
    return (
        each[0]
        if len(each) == 1
        else tuple("\n".join(column) if any(column) else "" for column in zip(*each, strict=True))
    )
