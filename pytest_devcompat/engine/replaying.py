"""Replays stored findings on the targets that some settings name, outside a pytest run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_devcompat.comparison.chance import is_unsteady
from pytest_devcompat.engine.checking.outcome import OwnFault
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.discovery.card_choice import take_inventory
from pytest_devcompat.engine.discovery.installs import find_installs
from pytest_devcompat.engine.discovery.targets import choose_targets
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.session import DeviceDown, DeviceSession
from pytest_devcompat.engine.planning.budget import Budget
from pytest_devcompat.engine.planning.stored_case import CannotReplay, probe_of
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.engine.triage.replay import PASSES, replay
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.naming import plain_name
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.privacy import scrub
from pytest_devcompat.reports.knowledge import known_defects

NOT_RUN = "not-run"


@dataclass
class Replayed:
    target: str
    cell: Cell
    finding: Finding
    result: str
    """shows, differs, passes or not-run."""
    verdict: str
    message: str
    runs: int = 0


def replay_findings(settings: Settings, matrix: Matrix, pairs: Sequence[tuple[Cell, Finding]]) -> Iterator[Replayed]:
    """A framework that is named gets its own findings, or the others' if it has none. Raises SetupError."""
    own: dict[str, list[tuple[Cell, Finding]]] = {}
    for cell, finding in pairs:
        own.setdefault(matrix.targets[cell.target].framework, []).append((cell, finding))
    with contextlib.closing(Launchers()) as launchers:
        if not settings.frameworks:
            installed = {install.framework for install in find_installs(launchers, settings.pythons, ())}
            settings = replace(settings, frameworks=[name for name in own if name in installed])
            for name in own.keys() - installed:
                reason = f"{name} is not installed. Name its interpreter with --python, or another with --framework"
                yield from (Replayed(name, *pair, NOT_RUN, NOT_RUN, reason) for pair in own[name])
            if not settings.frameworks:
                return
        inventory = take_inventory(launchers, settings)
        targets = choose_targets(launchers, settings, inventory)
        for target in targets:
            session = DeviceSession(launchers.of_target(target), target, target.device, settings, Budget())
            defects = [defect for defect in target.backend.known_defects if defect.affects(target.record.version)]
            context = ProbeContext(settings, session, None, Budget(), defects)
            yield from (_replayed(context, target, *pair) for pair in own.get(target.backend.name, pairs))
            context.stop()
    if inventory.problems or not targets:
        raise SetupError("; ".join(inventory.problems) or "there is no device to replay it on")


def _replayed(context: ProbeContext, target: Target, cell: Cell, finding: Finding) -> Replayed:
    name, unsteady = plain_name(target.record), is_unsteady(finding, known_defects())
    try:
        again = replay(context, probe_of(target, cell), cell.phase, finding, unsteady)
    except (CannotReplay, DeviceDown, OwnFault) as obstacle:
        return Replayed(name, cell, finding, NOT_RUN, NOT_RUN, scrub(str(obstacle)))
    message = scrub(again.outcome.message)
    if again.result == PASSES and unsteady:
        message = "it comes and goes by chance, so it may still be there"
    return Replayed(name, cell, finding, again.result, again.outcome.verdict, message, again.runs)
