"""One HTML file that needs no network and no other file."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2

from pytest_devcompat.reports import wording
from pytest_devcompat.reports.page.packing import pack
from pytest_devcompat.reports.report import SIGNS, Report

MOST_GROUPS = 200
"""In the list of one comparison. The grid has the rest."""

_FOLDER = Path(__file__).parent
_SCRIPTS = ("data.js", "details.js", "grid.js")


def page(report: Report) -> str:
    script = "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        report=report,
        matrix=report.matrix,
        wording=wording,
        signs=SIGNS,
        most_groups=MOST_GROUPS,
        blocks=pack(report),
        style=(_FOLDER / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
