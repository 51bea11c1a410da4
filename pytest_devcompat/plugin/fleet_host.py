"""One host of a fleet: it finds its own targets, and sends the controller its results and scripts."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_devcompat.engine.discovery.card_choice import take_inventory
from pytest_devcompat.engine.discovery.targets import choose_targets
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.runner import News
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin.reading import adopt_settings
from pytest_devcompat.plugin.run_plan import Plan
from pytest_devcompat.privacy import scrub


class Outbox:
    def __init__(self, plan: Plan, host: str) -> None:
        self._folder, self._host = plan.settings.report, host
        self._waiting = plan.opening_news()
        self._sent_scripts: set[str] = set()

    def parcel(self, news: News) -> News:
        """With the scripts that it names, and the host's name on what does not name a target."""
        news, self._waiting = [*self._waiting, *news], []
        named = {finding.repro for kind, cell in news if kind == "cell" for finding in cell.findings}
        # Those of a resumed run are on the controller already.
        paths = [(name, self._folder / name) for name in sorted(named - self._sent_scripts)]
        self._sent_scripts |= named
        return [
            *(("script", [name, path.read_text("utf-8")]) for name, path in paths if self._is_own(path)),
            *((kind, f"{self._host}: {value}" if kind in ("problem", "note") else value) for kind, value in news),
        ]

    def _is_own(self, path: Path) -> bool:
        return path.resolve().parent == (self._folder / "repro").resolve() and path.is_file()


def join_fleet(config: pytest.Config, plan: Plan, host: str, launchers: Launchers) -> Outbox:
    """Fills in the plan. A host that cannot run says why, and leaves the others to go on."""
    folder = launchers.supervisor.new_folder()
    (folder / "repro").mkdir()
    plan.settings, plan.started = replace(plan.settings, report=folder), time.monotonic()
    try:
        adopt_settings(config, plan.settings)
        inventory = take_inventory(launchers, plan.settings)
        plan.targets = choose_targets(launchers, plan.settings, inventory)
        plan.problems, plan.notes = list(map(scrub, inventory.problems)), list(map(scrub, inventory.notes))
    except SetupError as error:
        plan.problems = [scrub(str(error))]
    for target in plan.targets:
        # Containers and cloned machines can have the same hash.
        target.id, target.record.machine = target.id.replace("-", f".{host}-", 1), host
    return Outbox(plan, host)
