"""A soak's report: one HTML file with a plot of each series, and its JSON."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from pytest_devcompat.monitor.samples import CPU, Series
from pytest_devcompat.monitor.soak import Soak, duration_in_words
from pytest_devcompat.privacy import hide_in_command
from pytest_devcompat.system.memory import in_words

WIDTH, HEIGHT = 800, 140


def value_in_words(name: str, value: float) -> str:
    return f"{value:.0f}%" if name == CPU else in_words(value)


def as_json(soak: Soak) -> dict[str, Any]:
    return {
        "findings": soak.findings,
        "status": soak.status,
        "seconds": round(soak.seconds, 2),
        "notes": soak.notes,
        "series": {name: series.points for name, series in soak.series.items()},
    }


def page(soak: Soak, cleaned: Callable[[str], str]) -> str:
    """`cleaned` takes out of a text what the page must not hold."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    leaking = {finding.get("series") for finding in soak.findings}
    return templates.get_template("soak.html").render(
        command=cleaned(shlex.join(hide_in_command(soak.command))),
        lines=[(cleaned(text), style) for text, style in soak.lines()],
        plots=[
            _plot(name, series, soak.seconds, name in leaking) for name, series in soak.series.items() if series.points
        ],
        end=duration_in_words(soak.seconds),
        width=WIDTH,
        height=HEIGHT,
    )


def _plot(name: str, series: Series, seconds: float, leaks: bool) -> dict[str, Any]:
    values = [value for _, value in series.points]
    low, high = 0 if name == CPU else min(values), max(values)
    points = (f"{WIDTH * x / seconds:.1f},{HEIGHT * (1 - (y - low) / (high - low or 1)):.1f}" for x, y in series.points)
    labels = {"low": value_in_words(name, low), "high": value_in_words(name, high)}
    return {"name": name, "points": " ".join(points), "leaks": leaks, **labels}
