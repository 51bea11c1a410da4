"""Hands the targets to xdist's workers, and gives each of them whole lanes."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.runner import lane_name
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.plugin.handover import hand_over
from pytest_devcompat.plugin.run_plan import Plan

_CELL_ID = re.compile(r"\[([\w.+]+)-([a-z_]+(?::\d+)?)-(\w+)-[\w.]+-\w+-\w+-(?:forward|backward)\]")


class Distribution:
    def __init__(self, config: pytest.Config, plan: Plan, launchers: Launchers) -> None:
        self._config, self._plan, self._launchers = config, plan, launchers

    @cached_property
    def _handed_over(self) -> dict[str, Any]:
        return hand_over(self._config, self._plan)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["devcompat"] = self._handed_over
        self._launchers.close()  # the controller probes nothing, and each loaded framework holds much memory

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return _LaneScheduling(config, log, self._plan.settings)


class _LaneScheduling(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, settings: Settings) -> None:
        super().__init__(config, log)
        self._settings = settings

    def _split_scope(self, nodeid: str) -> str:
        cell = _CELL_ID.search(nodeid)
        return lane_name(self._settings, cell[1], Device.parse(cell[2]), cell[3]) if cell else nodeid
