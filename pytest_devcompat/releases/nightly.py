"""Probes each release in its own environment, and merges the results into one report with a history."""

from __future__ import annotations

import datetime
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.comparing.diff import has_worsened
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.gathering import save_merged
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.matrix.privacy import scrub
from pytest_devcompat.matrix.records import Comparison, Night
from pytest_devcompat.matrix.reports.formats import write_usual_reports
from pytest_devcompat.matrix.reports.report import Report
from pytest_devcompat.matrix.reports.wording import counted, tally
from pytest_devcompat.matrix.stored import Stored, open_matrix
from pytest_devcompat.matrix.verdicts import status
from pytest_devcompat.probing.knowledge import report_of
from pytest_devcompat.releases.environments import Environments
from pytest_devcompat.releases.release import NEWEST, Release

NIGHTS_KEPT = 60
FINE, WORSE, NOT_PROBED = 0, 1, 2

_PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
_INI = "[pytest]\n"
"""Keeps a project above the report folder from having a say."""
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
        say: Callable[[str], None],
    ) -> None:
        """`options` are for pytest. Without a `baseline`, each release is compared with its own last run."""
        self._folder, self._environments, self._options = folder.absolute(), environments, options
        self._baseline, self._say = baseline and baseline.absolute(), say
        self.results: list[Result] = []
        self._nights: list[Night] = []

    @property
    def status(self) -> int:
        """A change for the worse is the more important news."""
        statuses = {result.status for result in self.results}
        return WORSE if WORSE in statuses else max(statuses, default=NOT_PROBED)

    def run(self, releases: Sequence[Release], discard: bool) -> Report | None:
        """None if no release could be probed. The report of the last night then stays."""
        guard = ReportFolder(self._folder / "releases", "--report")
        guard.claim()
        try:
            shutil.rmtree(guard.path / "repro")  # it is only the lock that is wanted
            self._read_earlier_nights()
            for release in self._resolved(releases):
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
        named = (name.partition(" ") for night in self._nights for name in night["releases"])
        known = [release_of(version) for name, _, version in named if name == release.framework and version != NEWEST]
        return bool(known) and release_of(release.version) > max(known)

    def _probed(self, release: Release) -> Result:
        folder = self._folder / "releases" / release.folder_name
        earlier = [r.stored.path for r in self.results if r.stored and r.release.framework == release.framework]
        own = self._baseline or ReportFolder(folder).last_whole_matrix()
        # The release before is a baseline too, so that its stored cases are run here and its fixes are proven.
        baseline = own or (earlier[-1] if earlier else None)
        try:
            python = self._environments.python_of(release)
            self._say(f"probing {release}")
            code, stored = _run_pytest(folder, python, release, [*self._options, *_baseline_option(baseline)])
        except SetupError as error:
            return Result(release, NOT_PROBED, scrub(str(error)))
        if own or (baseline and self._has_just_come_out(release)):
            comparisons = stored.matrix.get("baseline", [])
            against = "the baseline" if self._baseline else "its last run" if own else "the release before"
            failed, words = has_worsened(comparisons), f"{tally(comparisons)} since {against}"
            # A target that the baseline has nothing like is judged by its verdicts.
            failed |= code == WORSE and not stored.matrix["problems"]
        else:
            red, comparisons = sum(status(cell) == "failed" for cell in stored.matrix["cells"]), []
            failed, words = red > 0, f"first run; {counted(red, 'cell')} failed, known defects apart"
        problems = stored.matrix["problems"]
        outcome = WORSE if failed else NOT_PROBED if problems else FINE
        return Result(release, outcome, "; ".join([words, *problems]), stored, comparisons)

    def _merged(self) -> Report | None:
        sources = {result.release.folder_name: result.stored for result in self.results if result.stored}
        if not sources:
            return None
        matrix = merge({name: stored.matrix for name, stored in sources.items()})
        matrix["problems"] += [f"{result.release}: {result.words}" for result in self.results if not result.stored]
        matrix["baseline"] = [comparison for result in self.results for comparison in result.comparisons]
        tonight = Night(
            created=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            status=self.status,
            releases={str(result.release): result.words for result in self.results},
        )
        matrix["nights"] = [*self._nights, tonight][-NIGHTS_KEPT:]
        report = report_of(save_merged(matrix, sources, self._folder, "--report"))
        write_usual_reports(report, self._folder)
        return report

    def _read_earlier_nights(self) -> None:
        try:
            if (self._folder / "matrix.json").exists():
                self._nights = open_matrix(self._folder).matrix.get("nights", [])
        except SetupError as error:
            self._say(f"the list of nights starts again: {error}")


def check_options(options: Sequence[str]) -> None:
    """Lets pytest read them, so that a slip shows before an hour of installing and not after it."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "pytest.ini").write_text(_INI, encoding="utf-8")
        done = subprocess.run([*_PYTEST, *options], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode == _USAGE_ERROR:
        raise SetupError(done.stderr.strip().removeprefix("ERROR: devcompat: ").replace("--devcompat-", "--"))


def _baseline_option(baseline: Path | None) -> list[str]:
    return [f"--devcompat-baseline={baseline}"] if baseline else []


def _run_pytest(folder: Path, python: Path, release: Release, options: Sequence[str]) -> tuple[int, Stored]:
    folder.mkdir(parents=True, exist_ok=True)
    matrix, log, ini = folder / "matrix.json", folder / "pytest.log", folder / "pytest.ini"
    ini.write_text(_INI, encoding="utf-8")
    command = [*_PYTEST, "--devcompat", *options]
    command += [f"--devcompat-python={python}", f"--devcompat-framework={release.framework}", "--devcompat-report=."]
    written = matrix.exists() and matrix.stat().st_mtime_ns
    with open(log, "wb") as output:
        code = subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    if code in (FINE, WORSE) and matrix.exists() and matrix.stat().st_mtime_ns != written:
        return code, open_matrix(matrix)
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines() or [f"status {code}"]
    cause = next((line for line in lines if line.startswith(("ERROR: ", "PROBLEM: "))), lines[-1])
    raise SetupError(f"{cause.removeprefix('ERROR: ').removeprefix('devcompat: ')} (see {log})")
