"""Replays a finding in releases of its framework, and names the first in which it appears or goes away.

Exits with 1 if the last release has it, and with 0 if not.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from pytest_devcompat.backends import registry
from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_environments
from pytest_devcompat.cli.output import flat, say, show, show_json
from pytest_devcompat.cli.replay import add_finding, findings_of, settings_for
from pytest_devcompat.comparison.chance import is_unsteady
from pytest_devcompat.engine.replaying import replay_findings
from pytest_devcompat.engine.triage.replay import PASSES, SHOWS
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.query import clearest
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.releases.bisection import Bisection, Turn
from pytest_devcompat.releases.environments import Environments
from pytest_devcompat.releases.release import NEWEST, NIGHTLY, Release, version_named
from pytest_devcompat.reports.knowledge import known_defects
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import cut
from pytest_devcompat.words import words_in

MOST_LISTED = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_finding(parser)
    parser.add_argument("--framework", help="whose finding it is, where the matrix has several")
    parser.add_argument(
        "--from", dest="first_release", metavar="VERSION", help="default: the oldest of the nightly run"
    )
    parser.add_argument("--to", dest="last_release", metavar="VERSION", default=NEWEST, help="default: the newest")
    parser.add_argument("--releases", action="append", default=[], metavar="A,B", help="default: all that pip offers")
    add_environments(parser)


def main(arguments: argparse.Namespace) -> int:
    stored, found = findings_of(arguments)
    matrix, found = stored.matrix, _of_one_failure(stored.matrix, found, arguments.framework)
    cell, finding = clearest(matrix, found)
    framework = registry.named(matrix.targets[cell.target].framework)
    environments = Environments(arguments.cache, arguments.python, say)
    settings = replace(settings_for(arguments, stored, [(cell, finding)]), frameworks=[framework])
    results: dict[str, str] = {}

    def shows(version: str) -> bool | None:
        try:
            python = environments.python_of(Release(framework, version))
            replayed, *_ = replay_findings(replace(settings, pythons=[str(python)]), matrix, [(cell, finding)])
            results[version] = replayed.result + f": {replayed.message}" * (replayed.result not in (SHOWS, PASSES))
        except SetupError as error:
            results[version] = str(error)
        say(f"{framework} {version}: {results[version]}")
        return {SHOWS: True, PASSES: False}.get(results[version])

    versions = _versions(arguments, framework, environments)
    bisection = Bisection(versions, shows)
    turns = bisection.turns([matrix.targets[other.target].version for other, _ in found])
    tested, unsteady = bisection.tested, is_unsteady(finding, known_defects())
    if len(tested) < 2:
        raise SetupError(f"{len(tested)} of the releases could be tested, and it takes two.")
    if not any(bisection.results.values()):
        raise SetupError(f"the finding shows in none of {', '.join(tested)}. It may need another machine or device.")
    if arguments.json:
        about = {"framework": framework, "finding": flat(cell, finding), "by_chance": unsteady}
        show_json({**about, "turns": [vars(turn) for turn in turns], "releases": results})
    else:
        show([(f"{cell.op} {cell.phase}, {finding.verdict}: {finding.message}", "plain")])
        show(_conclusion(framework, turns, tested, unsteady))
    if bisection.results[tested[-1]]:
        return FINDINGS
    if tested[-1] != versions[-1]:
        raise SetupError(f"{framework} {versions[-1]} could not be tested, so it may have it. Name another with --to.")
    return FINE


def _of_one_failure(
    matrix: Matrix, found: list[tuple[Cell, Finding]], framework: str | None
) -> list[tuple[Cell, Finding]]:
    failures: dict[tuple[object, ...], list[tuple[Cell, Finding]]] = {}
    for cell, finding in found:
        own = matrix.targets[cell.target].framework
        if not framework or own == registry.named(framework):
            failure = finding.known or (cell.api, finding.verdict, finding.symptom, finding.condition)
            failures.setdefault((own, failure), []).append((cell, finding))
    if len(failures) == 1:
        return failures.popitem()[1]
    examples = [clearest(matrix, pairs)[1] for pairs in failures.values()]
    names = [f"{f.known or f.repro.rpartition('/')[2]} ({f.verdict})" for f in examples[:MOST_LISTED]]
    raise SetupError(cut(f"that names {len(failures)} failures, and it takes one. Name one: {', '.join(names)}", 600))


def _versions(arguments: argparse.Namespace, framework: str, environments: Environments) -> list[str]:
    def exact(text: str) -> Version:
        return Version(environments.offered(framework)[-1] if version_named(text) == NEWEST else text)

    named = words_in(arguments.releases)
    first = arguments.first_release or ("0" if named else NIGHTLY.get(framework, ["0"])[0])
    versions = sorted(set(map(exact, named or environments.offered(framework))))
    low, high = exact(first), versions[-1] if arguments.last_release == NEWEST else exact(arguments.last_release)
    chosen = [str(version) for version in versions if low <= version <= high]
    if len(chosen) < 2:
        raise SetupError(
            f"fewer than two releases lie from {low} to {high}. There are {', '.join(map(str, versions))}."
        )
    return chosen


def _conclusion(framework: str, turns: list[Turn], tested: list[str], unsteady: bool) -> Iterator[Line]:
    for turn in turns:
        doubt = f", or in {' or '.join(turn.untested)}, which could not be tested" * bool(turn.untested)
        if turn.appears:
            yield f"It appears in {framework} {turn.release}{doubt}. {turn.previous} passes.", "red"
        else:
            yield f"It goes away in {framework} {turn.release}{doubt}. {turn.previous} has it.", "green"
    if not turns:
        yield f"It is in {framework} {tested[0]} already, and still in {tested[-1]}.", "red"
    if unsteady:
        yield "It comes and goes by chance, so a release that passed may still have it.", "yellow"
