"""One HTML file that needs no network and no other file."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2

from pytest_devcompat.reports import wording
from pytest_devcompat.reports.page.packing import pack
from pytest_devcompat.reports.report import LEGEND, Report

MOST_GROUPS = 200
"""A comparison lists no more groups of changes than this. The grid has the rest."""

_FOLDER = Path(__file__).parent
_SCRIPTS = ("data.js", "details.js", "grid.js")
"""They are joined into one script, in which each uses what those before it define."""


def page(report: Report) -> str:
    script = "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["to_the_minute"] = _to_the_minute
    return templates.get_template("page.html").render(
        report=report,
        matrix=report.matrix,
        wording=wording,
        legend=LEGEND,
        most_groups=MOST_GROUPS,
        blocks=pack(report),
        style=(_FOLDER / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=_hash_for_policy(script),
    )


def _hash_for_policy(script: str) -> str:
    """The page's Content-Security-Policy lets only the script with this hash run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _to_the_minute(timestamp: str) -> str:
    """Turns 2026-01-31T12:34:56+00:00 into 2026-01-31 12:34."""
    return timestamp[: len("2026-01-31T12:34")].replace("T", " ")
