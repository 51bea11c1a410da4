"""Writes the matrix as results come in, and shows progress and the summary. Runs on the controller only."""

from __future__ import annotations

import datetime
import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_devcompat import __version__
from pytest_devcompat.comparison.diff import NOTHING, diff
from pytest_devcompat.comparison.evidence import may_succeed
from pytest_devcompat.comparison.gate import Gate
from pytest_devcompat.engine.planning.earlier_cases import has_cases
from pytest_devcompat.engine.runner import News
from pytest_devcompat.matrix.evidence import gaps_in_run
from pytest_devcompat.matrix.folder import ReportFolder, receive_script
from pytest_devcompat.matrix.recorder import Recorder
from pytest_devcompat.matrix.records import FORMAT, Cell, Finding, Matrix, Target, Timing
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.model_check.answer import BLOCKER, LIKELY, answers
from pytest_devcompat.model_check.needs import needs_in
from pytest_devcompat.model_check.wording import headline
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.plugin.activation import SUITE_RUN
from pytest_devcompat.plugin.earlier_runs import expected_again
from pytest_devcompat.plugin.machine_report import RESULTS
from pytest_devcompat.plugin.progress import Progress
from pytest_devcompat.plugin.run_plan import Plan, shown
from pytest_devcompat.privacy import hide_secrets, scrub
from pytest_devcompat.reports.formats import about_taken, write_usual_reports
from pytest_devcompat.reports.knowledge import known_defects, report_of
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.summary import summarise
from pytest_devcompat.reports.text import comparison_lines, outlier_lines
from pytest_devcompat.reports.wording import one_line

FINAL = pytest.StashKey[Report]()
SAVE_INTERVAL = 5
SAVING_SHARE = 0.01
"""Of the run's time, at most: a large matrix is saved less often."""


class Reporting:
    def __init__(self, config: pytest.Config, plan: Plan, folder: ReportFolder) -> None:
        self._config, self._plan, self._folder = config, plan, folder
        matrix = empty_matrix(config, plan)
        self._recorder = Recorder(matrix)
        self._recorder.take(plan.opening_news())
        self._gate = Gate(plan.settings.fail_on, plan.baseline, matrix.targets, known_defects())
        budgets = (plan.settings.budget_on(target.device) for target in plan.targets)
        self._progress = Progress(config, max(budgets, default=math.inf))
        self._next_save, self._saved_well, self._ran_to_the_end = -math.inf, True, False
        self.hosts: dict[str, str] = {}
        """The addresses of a fleet's gateways, by id. They are shown, and never saved."""
        self.has_gaps = False
        self._has_probed = self._was_accepted = False
        self._taken_places: list[Path] = []

    def take(self, news: News) -> None:
        for name, text in (value for kind, value in news if kind == "script"):
            receive_script(self._folder.path, name, text)
        types = {"cell": Cell, "timing": Timing, "target": tuple[str, Target]}
        self._recorder.take(
            (kind, msgspec.convert(value, types.get(kind, Any))) for kind, value in news if kind != "script"
        )

    def pytest_report_header(self) -> list[str]:
        plan, settings = self._plan, self._plan.settings
        where = ", ".join(map(str, plan.targets)) or "each gateway's own frameworks and devices"
        lines = [f"{where}; level {settings.level}, seed {settings.seed}"]
        lines += [f"baseline {shown(plan.baseline_path)}"] if plan.baseline_path else []
        lines += [f"resuming, with {len(plan.done)} cells done"] * bool(plan.done)
        lines += [f"PROBLEM: {problem}" for problem in plan.problems]
        return [hide_secrets(f"devcompat: {line}") for line in lines]

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        """Thousands of dots would push everything else off the screen; the progress line stands for them."""
        result = yield
        return (result[0], "", result[2]) if hasattr(report, "devcompat_news") else result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        self._progress.begin(session)
        result = yield
        self._ran_to_the_end = True
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, "devcompat_news"):
            return
        self._has_probed |= getattr(report, "devcompat_probed", False)
        self.take(report.devcompat_news)
        report.devcompat_news.clear()  # pytest keeps every report
        self._progress.update(len(self._recorder.cells), report.failed)
        if time.monotonic() > self._next_save:
            self._save(self._recorder.matrix(complete=False))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self.take(self._config.pluginmanager.getplugin(SUITE_RUN).take_news())
        if self._config.stash.get(RESULTS, None) and not self._recorder.cells:  # only the machine suites ran
            return
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        # A second signal, while pytest handles the first, leaves the exit status at 0.
        ended &= self._ran_to_the_end
        red_cells = sum(self._gate.status(cell) == "failed" for cell in self._recorder.cells.values())
        stopped = session.shouldfail or session.shouldstop or self._progress.failures > red_cells
        matrix = self._recorder.matrix(complete=ended and not (stopped or self.has_gaps))
        if matrix.complete:
            matrix.problems += self._missing_evidence(matrix)
        has_worsened = self._compare_with_baseline(matrix)
        report = self._config.stash[FINAL] = report_of(Stored(matrix, self._folder.matrix_path))
        # A run that selected nothing has no results to put in the place of earlier ones.
        if matrix.cells or not (ended or self._plan.interrupted):
            self._save(matrix, report)
            if self._saved_well and self._is_accepted(matrix):
                self._folder.keep_as_baseline(self._folder.matrix_path)
                self._was_accepted = True
        failed = matrix.problems or red_cells or has_worsened or not self._saved_well
        if exitstatus == pytest.ExitCode.OK and failed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        yield
        if not (report := self._config.stash.get(FINAL, None)):
            return
        folder, gate = self._plan.shown_folder, self._gate
        matrix, width = report.matrix, self._config.get_terminal_writer().fullwidth
        headlines = [*outlier_lines(report.outliers), *comparison_lines((matrix.baseline or []), folder)]
        if self._plan.settings.needs:
            needs = needs_in(self._plan.settings.needs)
            headlines += [(headline(answer, needs), "bold") for answer in answers(needs, matrix, matrix.targets)]
            headlines.append((f"for the layers: devcompat query {folder} --needs=FILE", "plain"))

        def fails(cell: Cell, finding: Finding) -> bool:
            """A change for the worse is among the headlines already."""
            changes = gate.failing_changes(cell)
            return gate.is_red(cell, finding) and not any(c.worse and c.finding is finding for c in changes)

        *lines, last = summarise(matrix, folder, report.titles, fails, width, headlines)
        if self.hosts:
            lines.append((f"hosts: {', '.join(f'{name} is {where}' for name, where in self.hosts.items())}", "plain"))
        if matrix.cells and self._saved_well:
            lines += [(f"note: {note}", "plain") for note in self._notes_on_files()]
            if self._folder.path / "matrix.html" not in self._taken_places:
                lines.append((f"page: {folder / 'matrix.html'}", "bold"))
            lines.append(last)
        terminalreporter.write_sep("=", "device compatibility")
        for text, style in lines:
            terminalreporter.write_line(one_line(hide_secrets(text)), **({} if style == "plain" else {style: True}))

    def _missing_evidence(self, matrix: Matrix) -> list[str]:
        settings = self._plan.settings
        gaps = list(gaps_in_run(matrix, chose_budget=settings.budget is not None))
        if self._plan.interrupted and not (gaps or self._has_probed):
            gaps.append("no selected cell was left to probe, so this run has no evidence of its own. Run it again.")
        if settings.needs and not gaps:
            needs = needs_in(settings.needs)
            is_narrowed = any(matrix.selection[name] for name in ("ops", "dtypes", "modes", "keyword", "markers"))
            for answer in () if is_narrowed else answers(needs, matrix, matrix.targets):
                if not (answer.is_whole(needs) or answer.of_kind(BLOCKER, LIKELY)):
                    gaps.append(f"not all that {needs.script or 'the script'} needs was probed with {answer.name}")
        return gaps

    def _is_accepted(self, matrix: Matrix) -> bool:
        """Whether the folder's next run may be compared with this one."""
        if self._plan.settings.accept:
            return matrix.complete
        if self._plan.baseline and self._folder.is_its_own_baseline:
            return may_succeed(self._plan.baseline, matrix, known_defects())
        return False

    def _notes_on_files(self) -> list[str]:
        notes = [about_taken(shown(path)) for path in self._taken_places]
        if self._folder.is_its_own_baseline and not self._was_accepted:
            notes.append(
                f"the baseline stays {shown(self._folder.accepted_path)}, since this run fails or lacks some of its "
                "cells. A run with --devcompat-accept takes its place"
            )
        return notes

    def _compare_with_baseline(self, matrix: Matrix) -> bool:
        """Records the comparison, and tells whether it fails the run."""
        if not self._plan.baseline:
            return False
        diffs = diff(self._plan.baseline, matrix, known_defects(), expected_again(self._config, self._plan, matrix))
        alone = [
            f"the baseline has nothing like {d.after}, so its verdicts count" for d in diffs if d.before == NOTHING
        ]
        compared = [target for target in diffs if target.before != NOTHING]
        matrix.baseline, matrix.notes = [target.summary() for target in compared], [*matrix.notes, *alone]
        return any(self._gate.fails(change) for target in compared for change in target.changes)

    def _save(self, matrix: Matrix, report: Report | None = None) -> None:
        started = time.thread_time()
        try:
            self._folder.save(matrix)
            if report:
                self._taken_places = write_usual_reports(report, self._folder)
            self._saved_well = True
        except OSError as error:
            matrix.problems.append(f"cannot write {self._folder.matrix_path}: {error.strerror}")
            self._saved_well = False
        self._next_save = time.monotonic() + max(SAVE_INTERVAL, (time.thread_time() - started) / SAVING_SHARE)


def empty_matrix(config: pytest.Config, plan: Plan) -> Matrix:
    settings, cases = plan.settings, plan.cases
    ops = [op.name for op in catalogue.matching(settings.ops)]
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    return Matrix(
        format=FORMAT,
        complete=False,
        devcompat=__version__,
        created=plan.interrupted.created if plan.interrupted else now,
        seed=settings.seed,
        cases_digest=case_files.digest(cases, sorted(name for name in ops if has_cases(cases, name))),
        selection={
            "devices": [str(device) for device in settings.devices] + ["all"] * settings.every_device,
            "frameworks": list(settings.frameworks),
            "ops": list(settings.ops),
            "dtypes": list(settings.dtypes),
            "modes": list(settings.modes),
            "level": settings.level,
            "keyword": hide_secrets(config.getoption("keyword")),
            "markers": config.getoption("markexpr"),
            "tests": [scrub(argument) for argument in config.args],
            "known_defects": settings.known_defects,
            **({"needs": needs_in(settings.needs).script} if settings.needs else {}),
        },
        problems=[],
        notes=[],
        known_defects={name: defect.summary for name, defect in known_defects().items()},
        stale_known_defects={},
        targets={},
        timings=[],
        cells=[],
    )
