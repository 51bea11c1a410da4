"""With `-n`, gives all cells to one of xdist's workers. The engine there uses every core and every card by itself."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_devcompat.plugin.handover import hand_over
from pytest_devcompat.plugin.reporting import Reporting
from pytest_devcompat.runs.run import Run

_CELL_ID = re.compile(r"\[[\w.+]+-[a-z_]+(:\d+)?-\w+-[\w.]+-\w+-\w+-(forward|backward)\]")


class Distribution:
    def __init__(self, run: Run, reporting: Reporting) -> None:
        self._run = run
        self._reporting = reporting

    @cached_property
    def _handed_over(self) -> dict[str, Any]:
        return hand_over(self._run.plan)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["devcompat"] = self._handed_over
        self._run.engine.close()  # The controller probes nothing, and each loaded framework holds much memory.

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return _CellsTogether(config, log)

    def pytest_testnodedown(self, node: Any) -> None:
        self._reporting.take_last_mail(node)


class _CellsTogether(LoadScopeScheduling):  # type: ignore[misc]
    def _split_scope(self, nodeid: str) -> str:
        return "cells" if _CELL_ID.search(nodeid) else nodeid
