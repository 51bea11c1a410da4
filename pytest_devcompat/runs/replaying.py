"""Runs the stored findings of a matrix again, on the targets that some settings name. It writes no report."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pytest_devcompat.comparison.chance import is_unsteady
from pytest_devcompat.engine.discovery.installs import find_installs
from pytest_devcompat.engine.entry import Engine
from pytest_devcompat.engine.events import FindingReplayed, Problem
from pytest_devcompat.engine.execution.supervisor import Log, discard
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.engine.scheduling.jobs import StoredFinding
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.grouping import group_by
from pytest_devcompat.matrix.naming import plain_name
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.reports.knowledge import known_defects

_BY_CHANCE = "it comes and goes by chance, so it may still be there"


def replay_findings(
    settings: Settings, matrix: Matrix, findings: Sequence[tuple[Cell, Finding]], log: Log = discard
) -> Iterator[FindingReplayed]:
    """Each result has the plain name of its target. Raises SetupError.

    A framework that is named gets its own findings. If it has none, it gets those of the other frameworks.
    """
    by_framework = group_by(findings, lambda sighting: matrix.targets[sighting[0].target].framework)
    with Engine(log) as engine:
        frameworks = settings.frameworks
        if not frameworks:
            installed = {install.framework for install in find_installs(engine.launchers, settings.pythons, ())}
            frameworks = [name for name in by_framework if name in installed]
            for name in by_framework.keys() - installed:
                yield from _not_installed(name, by_framework[name])
        if not frameworks:
            return
        plan = Plan(dataclasses.replace(settings, frameworks=frameworks, budget=float("inf")))
        engine.find_targets(plan)
        tasks = [
            StoredFinding(target, cell, finding, is_unsteady(finding, known_defects()))
            for target in plan.targets
            for cell, finding in by_framework.get(target.record.framework, findings)
        ]
        names = {target.id: plain_name(target.record) for target in plan.targets}
        for event in engine.run(plan, tasks):
            if isinstance(event, FindingReplayed):
                yield _with_doubt(replace(event, target=names[event.target]))
            elif isinstance(event, Problem):
                plan.problems.append(event.text)
    if plan.problems or not plan.targets:
        raise SetupError("; ".join(plan.problems) or "there is no device to replay it on")


def _not_installed(framework: str, findings: Sequence[tuple[Cell, Finding]]) -> Iterator[FindingReplayed]:
    reason = f"{framework} is not installed. Name its interpreter with --python, or another with --framework"
    for cell, finding in findings:
        yield FindingReplayed(framework, cell, finding, "not-run", "not-run", reason)


def _with_doubt(replayed: FindingReplayed) -> FindingReplayed:
    if replayed.result == "passes" and is_unsteady(replayed.finding, known_defects()):
        return replace(replayed, message=_BY_CHANCE)
    return replayed
