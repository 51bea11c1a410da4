"""The formats of a report, and the files that they are written to."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pytest_devcompat.matrix.folder import write_whole
from pytest_devcompat.matrix.reports.junit import junit
from pytest_devcompat.matrix.reports.markdown import markdown
from pytest_devcompat.matrix.reports.page import page
from pytest_devcompat.matrix.reports.report import Report
from pytest_devcompat.matrix.reports.spreadsheet import spreadsheet


class Format(NamedTuple):
    suffix: str
    render: Callable[[Report], str]


FORMATS = {
    "html": Format(".html", page),
    "markdown": Format(".md", markdown),
    "csv": Format(".csv", spreadsheet),
    "junit": Format(".xml", junit),
}
USUAL = ("html", "markdown")
"""Those that every run leaves beside its matrix."""


def write_report(report: Report, name: str, path: Path) -> Path:
    write_whole(path, FORMATS[name].render(report).encode(errors="replace"))
    return path


def write_usual_reports(report: Report, folder: Path) -> list[Path]:
    return [write_report(report, name, folder / f"matrix{FORMATS[name].suffix}") for name in USUAL]
