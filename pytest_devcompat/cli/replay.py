"""Runs stored findings again, from their cases and never from their scripts. Exits with 1 if one still fails."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat import extension
from pytest_devcompat.backends import registry
from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.arguments import (
    CELL_FILTERS,
    add_filters,
    add_json,
    add_subject,
    add_timeout,
    devices_named,
    selection_of,
    subject_of,
)
from pytest_devcompat.cli.output import place_of, show, show_json
from pytest_devcompat.engine.replaying import NOT_RUN, Replayed, replay_findings
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.triage.replay import DIFFERS, PASSES, SHOWS
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.naming import kind_of
from pytest_devcompat.matrix.query import distinct, findings_named
from pytest_devcompat.matrix.records import Cell, Finding
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import counted
from pytest_devcompat.words import words_in

_FILTERS = (*CELL_FILTERS, "version", "machine")
_WORDS = {
    SHOWS: ("still there", "red"),
    DIFFERS: ("fails otherwise", "red"),
    PASSES: ("passes", "green"),
    NOT_RUN: ("cannot be replayed", "yellow"),
}


def add_finding(parser: argparse.ArgumentParser) -> None:
    """Also for `bisect`."""
    add_subject(parser, "FINDING", "its script's name, the ID of a known defect, or an op")
    add_filters(parser, _FILTERS)
    parser.add_argument(
        "--device", action="append", default=[], help="where to run it. Default: its own kind of device"
    )
    parser.add_argument("--extension", action="append", default=[], metavar="FILE|MODULE", help="add its ops")
    add_timeout(parser)
    add_json(parser)


def findings_of(arguments: argparse.Namespace) -> tuple[Stored, list[tuple[Cell, Finding]]]:
    for source in (*extension.installed(), *arguments.extension):
        extension.load(source)
    stored, name = subject_of(arguments)
    found = findings_named(stored.matrix, name or "*", selection_of(arguments, _FILTERS, stored.matrix))
    if not found:
        raise SetupError(f"{stored.path} has no {'such ' * bool(name)}finding{f': {name}' * bool(name)}.")
    return stored, found


def settings_for(arguments: argparse.Namespace, stored: Stored, found: list[tuple[Cell, Finding]]) -> Settings:
    kinds = sorted({kind_of(stored.matrix.targets[cell.target]) for cell, _ in found})
    devices = devices_named(words_in(arguments.device) or kinds, stored.matrix)
    return Settings(Path(), devices, timeout=arguments.timeout)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_finding(parser)
    parser.add_argument("--framework", action="append", default=[], help="what to run it with. Default: its own")
    parser.add_argument("--python", action="append", default=[], metavar="PATH", help="use this one's frameworks")
    parser.add_argument("--all", action="store_true", help="every cell's case, and not one for each failure")


def main(arguments: argparse.Namespace) -> int:
    stored, found = findings_of(arguments)
    frameworks = list(map(registry.named, words_in(arguments.framework)))
    settings = replace(settings_for(arguments, stored, found), frameworks=frameworks, pythons=arguments.python)
    results = []
    for replayed in replay_findings(settings, stored.matrix, found if arguments.all else distinct(found)):
        results.append(replayed)
        show(() if arguments.json else _lines(replayed))
    if arguments.json:
        show_json({"findings": list(map(_plain, results))})
    seen = {replayed.result for replayed in results}
    return FINDINGS if seen & {SHOWS, DIFFERS} else COULD_NOT_RUN if NOT_RUN in seen else FINE


def _lines(replayed: Replayed) -> Iterator[Line]:
    cell, finding, (words, style) = replayed.cell, replayed.finding, _WORDS[replayed.result]
    what = " ".join((cell.op, cell.variant, cell.dtype, cell.mode, cell.phase))
    stored = ", ".join(filter(None, (finding.verdict, finding.known)))
    runs = f" in {counted(replayed.runs, 'run')}" * (replayed.result == PASSES)
    yield f"{what} ({stored}), with {replayed.target}: {words}{runs}", style
    if replayed.message:
        yield f"  {f'{replayed.verdict}: ' * (replayed.result == DIFFERS)}{replayed.message}", "plain"


def _plain(replayed: Replayed) -> dict[str, Any]:
    about = {name: value for name, value in vars(replayed).items() if name not in ("cell", "finding", "target")}
    return {
        **place_of(replayed.cell),
        "replayed_with": replayed.target,
        **about,
        "stored": msgspec.to_builtins(replayed.finding),
    }
