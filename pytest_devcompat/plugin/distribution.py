"""Hands the targets to xdist's workers, and gives each of them whole lanes."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_devcompat.device import Device
from pytest_devcompat.probing.runner import lane_name
from pytest_devcompat.probing.settings import Settings
from pytest_devcompat.probing.target import Target
from pytest_devcompat.probing.workers.launcher import Launchers

_CELL_ID = re.compile(r"\[([\w.+]+)-([a-z_]+(?::\d+)?)-(\w+)-[\w.]+-\w+-\w+-(?:forward|backward)\]")


class Distribution:
    def __init__(
        self, settings: Settings, targets: Sequence[Target], cases: Path, launchers: Launchers, started: float
    ) -> None:
        self._settings, self._launchers = settings, launchers
        self._handed_over = {
            "targets": [(target.id, target.label, target.python, target.record) for target in targets],
            "cases": str(cases),
            "started": time.time() - (time.monotonic() - started),
        }

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["devcompat"] = self._handed_over
        self._launchers.close()  # the controller probes nothing, and each loaded framework holds much memory

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if config.getoption("dist") == "each":
            raise pytest.UsageError("devcompat: --dist each would probe every cell twice on one card. Use plain -n.")
        return _LaneScheduling(config, log, self._settings)


class _LaneScheduling(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, settings: Settings) -> None:
        super().__init__(config, log)
        self._settings = settings

    def _split_scope(self, nodeid: str) -> str:
        cell = _CELL_ID.search(nodeid)
        return lane_name(self._settings, cell[1], Device.parse(cell[2]), cell[3]) if cell else nodeid
