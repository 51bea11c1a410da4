"""Renders `soak.html`: the findings of a soak, and a plot of each series."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jinja2

from pytest_devcompat.monitor.samples import CPU, Series, scaled, value_in_words
from pytest_devcompat.monitor.soak_result import Leak, SoakResult, duration_in_words
from pytest_devcompat.privacy import hide_in_command

PLOT_WIDTH = 800
PLOT_HEIGHT = 140


@dataclass(frozen=True)
class _Plot:
    name: str
    points: str
    """The `points` attribute of an SVG polyline."""
    leaks: bool
    low: str
    high: str


def render_page(result: SoakResult, clean: Callable[[str], str]) -> str:
    """`clean` removes from a text what the page must not hold."""
    leaking = {finding.series for finding in result.findings if isinstance(finding, Leak)}
    plots = []
    for name, series in result.series.items():
        if series.points:
            plots.append(_plot(name, series, result.seconds, leaks=name in leaking))

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return templates.get_template("soak.html").render(
        command=clean(shlex.join(hide_in_command(result.command))),
        lines=[(clean(text), style) for text, style in result.lines()],
        plots=plots,
        end=duration_in_words(result.seconds),
        width=PLOT_WIDTH,
        height=PLOT_HEIGHT,
    )


def _plot(name: str, series: Series, total_seconds: float, leaks: bool) -> _Plot:
    values = [value for _, value in series.points]
    low = 0 if name == CPU else min(values)
    high = max(values)
    points = []
    for seconds, value in series.points:
        x = PLOT_WIDTH * seconds / total_seconds
        y = PLOT_HEIGHT * (1 - scaled(value, low, high))
        points.append(f"{x:.1f},{y:.1f}")
    return _Plot(name, " ".join(points), leaks, value_in_words(name, low), value_in_words(name, high))
