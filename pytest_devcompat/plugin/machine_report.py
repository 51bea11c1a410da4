"""Writes and shows the results of the machine suites. Runs on the controller only."""

from __future__ import annotations

import datetime
import json
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from pytest_devcompat.device import Device
from pytest_devcompat.errors import Refusal
from pytest_devcompat.own_files import MACHINE_RESULTS
from pytest_devcompat.plugin.run_plan import Plan
from pytest_devcompat.privacy import scrubber
from pytest_devcompat.reports.wording import one_line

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
        self._problems += self._missing_evidence()
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        content = {
            "format": 1,
            "created": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            "complete": ended and not (session.shouldfail or session.shouldstop),
            "problems": self._problems,
            "targets": {target.id: msgspec.to_builtins(target.record) for target in self._plan.targets},
            "checks": self._results,
        }
        try:
            text = json.dumps(scrubber().hide_in(content), indent=1) + "\n"
            MACHINE_RESULTS.write(self._plan.settings.report / FILE, text, "--devcompat-report")
        except Refusal as error:
            self._problems.append(str(error))
        except OSError as error:
            self._problems.append(f"cannot write {FILE}: {error.strerror}")
        if self._problems and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _missing_evidence(self) -> list[str]:
        checked = {result["target"] for result in self._results if result["verdict"] != "not-run"}
        if not checked:
            return ["no machine check could run"]
        selected = {result["target"] for result in self._results}
        gaps = []
        for device in self._plan.settings.devices:
            own = {t.id for t in self._plan.targets if device in (t.device, Device(t.device.kind))}
            if own & selected and not own & checked:
                gaps.append(f"no machine check could run on {device}")
        return gaps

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
