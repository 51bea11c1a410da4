"""Probes each release in its own environment, and merges the results into one report with a history."""

from __future__ import annotations

import contextlib
import datetime
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from pytest_devcompat.comparison.diff import has_worsened
from pytest_devcompat.comparison.evidence import may_succeed
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.gathering import save_merged
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.matrix.records import Comparison, Night
from pytest_devcompat.matrix.stored import Stored, open_matrix
from pytest_devcompat.matrix.verdicts import status
from pytest_devcompat.own_files import NIGHTLY_LOG
from pytest_devcompat.privacy import hide_secrets, scrub
from pytest_devcompat.releases.environments import Environments
from pytest_devcompat.releases.release import NEWEST, Release
from pytest_devcompat.reports.formats import about_taken, write_usual_reports
from pytest_devcompat.reports.knowledge import known_defects, report_of
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.wording import counted, tally

NIGHTS_KEPT = 60
FINE, WORSE, NOT_PROBED = 0, 1, 2

_PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
_LOG = "pytest.log"
_USAGE_ERROR = 4


@dataclass
class Result:
    release: Release
    status: int
    words: str
    stored: Stored | None = None
    comparisons: list[Comparison] = field(default_factory=list)


class Nightly:
    def __init__(
        self,
        folder: Path,
        environments: Environments,
        options: Sequence[str],
        baseline: Path | None,
        accept: bool,
        say: Callable[[str], None],
    ) -> None:
        """`options` are for pytest. Without a `baseline`, each release is compared with its last accepted run."""
        self._folder, self._environments, self._options = folder.absolute(), environments, options
        self._report_folder = ReportFolder(self._folder, "--report")
        # Last night's merged matrix would forgive whatever last night had found.
        self._baseline = baseline.absolute() if baseline and not self._report_folder.is_named_by(baseline) else None
        self._accept, self._say = accept, say
        self.results: list[Result] = []
        self._nights: list[Night] = []

    @property
    def status(self) -> int:
        """A change for the worse is the more important news."""
        statuses = {result.status for result in self.results}
        return WORSE if WORSE in statuses else max(statuses, default=NOT_PROBED)

    def run(self, releases: Sequence[Release], discard: bool) -> Report | None:
        """None if no release could be probed. The report of the last night then stays."""
        self._report_folder.check()
        releases = self._resolved(releases)
        for folder in map(self._folder_of, releases):
            folder.check()
            NIGHTLY_LOG.check(folder.path / _LOG, folder.option)
        guard = ReportFolder(self._folder / "releases", "--report")
        guard.lock()
        try:
            self._read_earlier_nights()
            for release in releases:
                self._note(self._probed(release))
                if discard:
                    self._environments.discard(release)
            return self._merged()
        finally:
            guard.release()

    def _note(self, result: Result) -> None:
        self.results.append(result)
        self._say(f"{result.release}: {result.words}")

    def _resolved(self, releases: Sequence[Release]) -> list[Release]:
        """Each once, and oldest first."""
        resolved = []
        for release in dict.fromkeys(releases):
            try:
                is_named = release.version != NEWEST
                version = release.version if is_named else self._environments.offered(release.framework)[-1]
                resolved.append(Release(release.framework, version))
            except SetupError as error:
                self._note(Result(release, NOT_PROBED, scrub(str(error))))
        frameworks = [release.framework for release in releases]
        return sorted(
            set(resolved), key=lambda release: (frameworks.index(release.framework), Version(release.version))
        )

    def _has_just_come_out(self, release: Release) -> bool:
        """Whether it is newer than every release of its framework that an earlier night knew of."""
        named = (name.partition(" ") for night in self._nights for name in night.releases)
        known = [release_of(version) for name, _, version in named if name == release.framework and version != NEWEST]
        return bool(known) and release_of(release.version) > max(known)

    def _folder_of(self, release: Release) -> ReportFolder:
        return ReportFolder(self._folder / "releases" / release.folder_name, "--report")

    def _probed(self, release: Release) -> Result:
        folder = self._folder_of(release)
        earlier = [result for result in self.results if result.stored and result.release.framework == release.framework]
        try:
            accepted = _accepted_run(folder)
            own = self._baseline or (accepted.path if accepted else None)
            # The release before is a baseline too, so that its stored cases are run here and its fixes are proven.
            baseline = own or next((result.stored.path for result in reversed(earlier) if result.stored), None)
            python = self._environments.python_of(release)
            self._say(f"probing {release}")
            code, stored = _run_pytest(folder.path, python, release, [*self._options, *_baseline_option(baseline)])
        except SetupError as error:
            return Result(release, NOT_PROBED, scrub(str(error)))
        # A release that has failed tonight forgives nothing in the next one.
        has_sound_predecessor = bool(earlier) and earlier[-1].status == FINE
        if own or (has_sound_predecessor and self._has_just_come_out(release)):
            comparisons = stored.matrix.baseline or []
            against = "the baseline" if self._baseline else "its last accepted run" if own else "the release before"
            failed, words = has_worsened(comparisons), f"{tally(comparisons)} since {against}"
            # A target that the baseline has nothing like is judged by its verdicts.
            failed |= code == WORSE and not stored.matrix.problems
        else:
            red, comparisons = _red_cells(stored), []
            failed = red > 0
            words = f"no accepted run yet; {counted(red, 'cell')} failed, known defects apart"
        problems = stored.matrix.problems
        outcome = WORSE if failed else NOT_PROBED if problems else FINE
        follows_on = not accepted or may_succeed(accepted.matrix, stored.matrix, known_defects())
        if self._accept or (outcome == FINE and follows_on):
            folder.keep_as_baseline(stored.path)
        return Result(release, outcome, "; ".join([words, *problems]), stored, comparisons)

    def _merged(self) -> Report | None:
        sources = {result.release.folder_name: result.stored for result in self.results if result.stored}
        if not sources:
            return None
        matrix = merge({name: stored.matrix for name, stored in sources.items()})
        matrix.problems += [f"{result.release}: {result.words}" for result in self.results if not result.stored]
        matrix.baseline = [comparison for result in self.results for comparison in result.comparisons]
        tonight = Night(
            created=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            status=self.status,
            releases={str(result.release): result.words for result in self.results},
        )
        matrix.nights = [*self._nights, tonight][-NIGHTS_KEPT:]
        report = report_of(save_merged(matrix, sources, self._folder, "--report"))
        for path in write_usual_reports(report, self._report_folder):
            self._say(about_taken(path))
        return report

    def _read_earlier_nights(self) -> None:
        try:
            if (self._folder / "matrix.json").exists():
                self._nights = open_matrix(self._folder).matrix.nights or []
        except SetupError as error:
            self._say(f"the list of nights starts again: {error}")


def check_options(options: Sequence[str]) -> None:
    """Lets pytest read them, so that a slip shows before an hour of installing and not after it."""
    with _empty_project() as folder:
        done = subprocess.run([*_PYTEST, *options], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode == _USAGE_ERROR:
        raise SetupError(done.stderr.strip().removeprefix("ERROR: devcompat: ").replace("--devcompat-", "--"))


@contextlib.contextmanager
def _empty_project() -> Iterator[str]:
    """A folder to start pytest in, so that no project of the user's has a say."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "pytest.ini").write_text("[pytest]\n", encoding="utf-8")
        yield folder


def _baseline_option(baseline: Path | None) -> list[str]:
    return [f"--devcompat-baseline={baseline}"] if baseline else []


def _red_cells(stored: Stored) -> int:
    return sum(status(cell) == "failed" for cell in stored.matrix.cells)


def _accepted_run(folder: ReportFolder) -> Stored | None:
    """A run in which no cell failed forgives nothing, so it needs nobody's consent."""
    if not folder.accepted_path.exists():
        last = folder.last_whole_matrix()
        if not last or (stored := open_matrix(last)).matrix.problems or _red_cells(stored):
            return None
        folder.keep_as_baseline(last)
    return open_matrix(folder.accepted_path)


def _run_pytest(folder: Path, python: Path, release: Release, options: Sequence[str]) -> tuple[int, Stored]:
    folder.mkdir(parents=True, exist_ok=True)
    matrix, log = folder / "matrix.json", folder / _LOG
    command = [*_PYTEST, "--devcompat", *options, f"--devcompat-report={folder}"]
    command += [f"--devcompat-python={python}", f"--devcompat-framework={release.framework}"]
    written = matrix.exists() and matrix.stat().st_mtime_ns
    with _empty_project() as project, open(log, "w", encoding="utf-8", buffering=1) as output:
        output.write(f"devcompat nightly: {release}\n")
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=project, text=True, errors="replace", **streams) as process:
            try:
                for line in process.stdout or ():
                    output.write(hide_secrets(line))
                code = process.wait()
            finally:
                process.kill()
    if code in (FINE, WORSE) and matrix.exists() and matrix.stat().st_mtime_ns != written:
        return code, open_matrix(matrix)
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[1:] or [f"status {code}"]
    cause = next((line for line in lines if line.startswith(("ERROR: ", "PROBLEM: "))), lines[-1])
    raise SetupError(f"{cause.removeprefix('ERROR: ').removeprefix('devcompat: ')} (see {log})")
