"""Replays a finding in releases of its framework, and names the first in which it appears or goes away.

Exits with 1 if the last release has it, and with 0 if not.
"""

from __future__ import annotations

import argparse
from collections.abc import Hashable, Iterator
from dataclasses import asdict, replace

from packaging.version import Version

from pytest_devcompat.backends import registry
from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_environments
from pytest_devcompat.cli.output import flat, say, show, show_json
from pytest_devcompat.cli.replay import add_finding, findings_of, settings_for
from pytest_devcompat.cli.verbosity import echo_of
from pytest_devcompat.comparison.chance import is_unsteady
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.query import clearest
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.releases.bisection import Bisection, Turn
from pytest_devcompat.releases.environments import Environments
from pytest_devcompat.releases.release import NEWEST, NIGHTLY, Release, version_named
from pytest_devcompat.reports.knowledge import known_defects
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import cut
from pytest_devcompat.runs.log import RunLog
from pytest_devcompat.runs.replaying import replay_findings
from pytest_devcompat.words import words_in

MOST_LISTED = 6
LONGEST_MESSAGE = 600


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
    stored, findings = findings_of(arguments)
    matrix = stored.matrix
    findings = _of_one_failure(matrix, findings, arguments.framework)
    cell, finding = clearest(matrix, findings)
    framework = registry.named(matrix.targets[cell.target].framework)
    environments = Environments(arguments.cache, arguments.python, say)
    settings = replace(settings_for(arguments, stored, [(cell, finding)]), frameworks=[framework])
    log = RunLog(echo_of(arguments))
    words_by_version: dict[str, str] = {}

    def replay_in(version: str) -> tuple[bool | None, str]:
        """Returns whether the finding shows, or None if the release cannot tell, and the same in words."""
        try:
            python = environments.python_of(Release(framework, version))
            in_release = replace(settings, pythons=[str(python)])
            replayed = list(replay_findings(in_release, matrix, [(cell, finding)], log.write))[0]  # noqa: RUF015
        except SetupError as error:
            return None, str(error)
        if replayed.result in ("shows", "passes"):
            return replayed.result == "shows", replayed.result
        return None, f"{replayed.result}: {replayed.message}"

    def shows(version: str) -> bool | None:
        answer, words = replay_in(version)
        words_by_version[version] = words
        say(f"{framework} {version}: {words}")
        return answer

    versions = _versions(arguments, framework, environments)
    bisection = Bisection(versions, shows)
    turns = bisection.turns(seen_in=[matrix.targets[other.target].version for other, _ in findings])
    tested = bisection.tested
    if len(tested) < 2:
        raise SetupError(f"{len(tested)} of the releases could be tested, and it takes two.")
    if not any(bisection.results.values()):
        raise SetupError(f"the finding shows in none of {', '.join(tested)}. It may need another machine or device.")

    by_chance = is_unsteady(finding, known_defects())
    if arguments.json:
        show_json(
            {
                "framework": framework,
                "finding": flat(cell, finding),
                "by_chance": by_chance,
                "turns": [asdict(turn) for turn in turns],
                "releases": words_by_version,
            }
        )
    else:
        show([(f"{cell.op} {cell.phase}, {finding.verdict}: {finding.message}", "plain")])
        show(_conclusion(framework, turns, tested, by_chance))
    if bisection.results[tested[-1]]:
        return FINDINGS
    if tested[-1] != versions[-1]:
        raise SetupError(f"{framework} {versions[-1]} could not be tested, so it may have it. Name another with --to.")
    return FINE


def _of_one_failure(
    matrix: Matrix, findings: list[tuple[Cell, Finding]], framework: str | None
) -> list[tuple[Cell, Finding]]:
    """Raises SetupError unless all the findings are cells of the same failure."""
    failures: dict[Hashable, list[tuple[Cell, Finding]]] = {}
    for cell, finding in findings:
        own_framework = matrix.targets[cell.target].framework
        if not framework or own_framework == registry.named(framework):
            failure = finding.known or (cell.api, finding.verdict, finding.symptom, finding.condition)
            failures.setdefault((own_framework, failure), []).append((cell, finding))
    groups = list(failures.values())
    if len(groups) == 1:
        return groups[0]
    names = []
    for group in groups[:MOST_LISTED]:
        _, example = clearest(matrix, group)
        names.append(f"{example.known or example.repro.rpartition('/')[2]} ({example.verdict})")
    message = f"that names {len(groups)} failures, and it takes one. Name one: {', '.join(names)}"
    raise SetupError(cut(message, LONGEST_MESSAGE))


def _versions(arguments: argparse.Namespace, framework: str, environments: Environments) -> list[str]:
    def exact(text: str) -> Version:
        if version_named(text) == NEWEST:
            return Version(environments.offered(framework)[-1])
        return Version(text)

    named = words_in(arguments.releases)
    candidates = sorted({exact(text) for text in named or environments.offered(framework)})
    if arguments.first_release:
        lowest = exact(arguments.first_release)
    elif framework in NIGHTLY and not named:
        lowest = exact(NIGHTLY[framework][0])
    else:
        lowest = Version("0")
    highest = candidates[-1] if arguments.last_release == NEWEST else exact(arguments.last_release)
    chosen = [str(version) for version in candidates if lowest <= version <= highest]
    if len(chosen) < 2:
        offered = ", ".join(map(str, candidates))
        raise SetupError(f"fewer than two releases lie from {lowest} to {highest}. There are {offered}.")
    return chosen


def _conclusion(framework: str, turns: list[Turn], tested: list[str], by_chance: bool) -> Iterator[Line]:
    for turn in turns:
        where = f"{framework} {turn.release}"
        if turn.untested:
            where += f", or in {' or '.join(turn.untested)}, which could not be tested"
        if turn.appears:
            yield f"It appears in {where}. {turn.previous} passes.", "red"
        else:
            yield f"It goes away in {where}. {turn.previous} has it.", "green"
    if not turns:
        yield f"It is in {framework} {tested[0]} already, and still in {tested[-1]}.", "red"
    if by_chance:
        yield "It comes and goes by chance, so a release that passed may still have it.", "yellow"
