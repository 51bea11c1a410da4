"""Writes and shows the results of the machine suites. Runs on the controller only."""

from __future__ import annotations

import datetime
import json
from collections.abc import Generator
from typing import Any

import pytest

from pytest_devcompat.matrix.folder import write_whole
from pytest_devcompat.matrix.reports.wording import one_line
from pytest_devcompat.plugin.run_plan import Plan

RESULTS = pytest.StashKey[list[dict[str, Any]]]()
FILE = "machine.json"


class MachineReport:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        self._plan, self._problems = plan, list(plan.problems)
        self._results = config.stash[RESULTS] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "devcompat_machine"):
            self._results.append(report.devcompat_machine)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._results:
            return
        if all(result["verdict"] == "not-run" for result in self._results):
            self._problems.append("no machine check could run")
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        content = {
            "format": 1,
            "created": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            "complete": ended and not (session.shouldfail or session.shouldstop),
            "problems": self._problems,
            "targets": {target.id: target.record for target in self._plan.targets},
            "checks": self._results,
        }
        try:
            write_whole(self._plan.settings.report / FILE, json.dumps(content, indent=1) + "\n")
        except OSError as error:
            self._problems.append(f"cannot write {FILE}: {error.strerror}")
        if self._problems and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        yield
        if not self._results:
            return
        terminalreporter.write_sep("=", "the machine")
        for problem in self._problems:
            terminalreporter.write_line(one_line(f"PROBLEM: {problem}"), red=True)
        for subject in dict.fromkeys(result["subject"] for result in self._results):
            terminalreporter.write_line(subject, bold=True)
            for result in (result for result in self._results if result["subject"] == subject):
                known = f" (known defect {result['known']})" * bool(result["known"])
                is_red = result["verdict"] not in ("pass", "not-run") and not known
                text = f"  {result['verdict']:9}{result['check'].replace('_', ' ')}: {result['message']}{known}"
                terminalreporter.write_line(one_line(text), red=is_red, yellow=bool(known))
        terminalreporter.write_line(f"results: {self._plan.shown_folder / FILE}", bold=True)
