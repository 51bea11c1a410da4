"""One host of a fleet finds its own targets."""

from __future__ import annotations

import time
from dataclasses import replace

import pytest

from pytest_devcompat.engine.entry import Engine
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin.reading import adopt_settings
from pytest_devcompat.privacy import scrub


def join_fleet(config: pytest.Config, engine: Engine, plan: Plan, host: str) -> None:
    """Fills in the plan. A host that cannot run says why, and leaves the others to go on."""
    folder = engine.launchers.supervisor.new_folder()
    (folder / "repro").mkdir()
    plan.settings = replace(plan.settings, report=folder)
    plan.started = time.monotonic()
    try:
        adopt_settings(config, plan.settings)
        engine.find_targets(plan)
    except SetupError as error:
        plan.problems = [scrub(str(error))]
    for target in plan.targets:
        # The ID starts with a hash of the machine, which containers and cloned machines can share.
        target.id = target.id.replace("-", f".{host}-", 1)
        target.record.machine = host
