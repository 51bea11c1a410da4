"""Writes the matrix as results come in, and shows progress and the summary. Runs on the controller only."""

from __future__ import annotations

import datetime
import math
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_devcompat import __version__
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.privacy import scrub
from pytest_devcompat.matrix.recorder import Recorder
from pytest_devcompat.matrix.records import FORMAT, Matrix
from pytest_devcompat.matrix.summary import summarise
from pytest_devcompat.matrix.verdicts import status
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.plugin.activation import SUITE_RUN
from pytest_devcompat.plugin.cells import shown
from pytest_devcompat.plugin.progress import Progress
from pytest_devcompat.probing.discovery.card_choice import Inventory
from pytest_devcompat.probing.settings import Settings
from pytest_devcompat.probing.target import Target

SAVE_INTERVAL = 5
SAVING_SHARE = 0.01
"""Of the run's time, at most: a large matrix is saved less often."""


class Reporting:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        folder: ReportFolder,
        targets: Sequence[Target],
        inventory: Inventory,
        cases: Path,
    ) -> None:
        self._config, self._settings, self._folder, self._targets = config, settings, folder, targets
        self._inventory = inventory
        self._recorder = Recorder(empty_matrix(config, settings, targets, inventory, cases))
        self._progress = Progress(config, max((settings.budget_on(t.device) for t in targets), default=math.inf))
        self._next_save, self._saved_well = -math.inf, True
        self._final: Matrix | None = None

    def pytest_report_header(self) -> list[str]:
        header = (
            f"devcompat: {', '.join(map(str, self._targets))}; level {self._settings.level}, seed {self._settings.seed}"
        )
        return [header, *(f"devcompat: PROBLEM: {problem}" for problem in self._inventory.problems)]

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        """Thousands of dots would push everything else off the screen; the progress line stands for them."""
        result = yield
        return (result[0], "", result[2]) if hasattr(report, "devcompat_news") else result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        self._progress.begin(session)
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, "devcompat_news"):
            return
        self._recorder.take(report.devcompat_news)
        report.devcompat_news.clear()  # pytest keeps every report
        self._progress.update(len(self._recorder.cells), report.failed)
        if time.monotonic() > self._next_save:
            self._save(self._recorder.matrix(complete=False))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._recorder.take(self._config.pluginmanager.getplugin(SUITE_RUN).take_news())
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        stopped = session.shouldfail or session.shouldstop or self._progress.failures > self._red_cells()
        self._final = matrix = self._recorder.matrix(complete=ended and not stopped)
        # A run that selected nothing has no results to put in the place of earlier ones.
        if matrix["cells"] or not ended:
            self._save(matrix)
        if exitstatus == pytest.ExitCode.OK and (matrix["problems"] or self._red_cells() or not self._saved_well):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        yield
        if not self._final:
            return
        titles = {name: op.title for name, op in catalogue.OPS.items()}
        width = self._config.get_terminal_writer().fullwidth
        lines = summarise(self._final, shown(self._settings.report), titles, self._settings.fail_on, width)
        terminalreporter.write_sep("=", "device compatibility")
        for text, style in lines[: None if self._final["cells"] and self._saved_well else -1]:
            terminalreporter.write_line(text, **({} if style == "plain" else {style: True}))

    def _red_cells(self) -> int:
        return sum(status(cell, self._settings.fail_on) == "failed" for cell in self._recorder.cells.values())

    def _save(self, matrix: Matrix) -> None:
        started = time.thread_time()
        try:
            self._folder.save(matrix)
            self._saved_well = True
        except OSError as error:
            matrix["problems"].append(f"cannot write {self._folder.matrix_path}: {error.strerror}")
            self._saved_well = False
        self._next_save = time.monotonic() + max(SAVE_INTERVAL, (time.thread_time() - started) / SAVING_SHARE)


def empty_matrix(
    config: pytest.Config, settings: Settings, targets: Sequence[Target], inventory: Inventory, cases: Path
) -> Matrix:
    return Matrix(
        format=FORMAT,
        complete=False,
        devcompat=__version__,
        created=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        seed=settings.seed,
        cases_digest=case_files.digest(cases, sorted(op.name for op in catalogue.matching(settings.ops))),
        selection={
            "devices": [str(device) for device in settings.devices] + ["all"] * settings.every_device,
            "frameworks": list(settings.frameworks),
            "ops": list(settings.ops),
            "dtypes": list(settings.dtypes),
            "modes": list(settings.modes),
            "level": settings.level,
            "keyword": config.getoption("keyword"),
            "markers": config.getoption("markexpr"),
            "tests": [scrub(argument) for argument in config.args],
            "known_defects": settings.known_defects,
        },
        problems=[scrub(problem) for problem in inventory.problems],
        notes=[scrub(note) for note in inventory.notes],
        known_defects={defect.id: defect.summary for target in targets for defect in target.backend.known_defects},
        stale_known_defects={},
        targets={target.id: target.record for target in targets},
        timings=[],
        cells=[],
    )
