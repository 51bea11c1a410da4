"""What a run takes from its baseline, and from the run that it resumes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_devcompat.comparison.pairing import counterpart, family_of
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.engine.planning.case_source import case_folder
from pytest_devcompat.engine.planning.earlier_cases import carried_cases
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.evidence import has_ended
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.naming import kind_of, machine_of, names_of
from pytest_devcompat.matrix.query import matches
from pytest_devcompat.matrix.records import Cell, Matrix
from pytest_devcompat.matrix.stored import Stored, open_matrix
from pytest_devcompat.plugin.reading import settings_of, settings_with
from pytest_devcompat.plugin.run_plan import Plan
from pytest_devcompat.reports.wording import counted

_CELL_OPTIONS = {"op": "ops", "dtype": "dtypes", "mode": "modes", "level": "level"}
_TARGET_OPTIONS = {"device": "devices", "framework": "frameworks", "known_defects": "known_defects"}
"""Each with its name in a matrix's `selection`."""


class EarlierRuns:
    def __init__(self, config: pytest.Config, folder: ReportFolder) -> None:
        """Reads them at once: either may be the very file that this run will replace."""
        self._config, given = config, settings_of(config)
        self._baseline = open_matrix(folder.take_baseline(given.baseline)) if given.baseline else None
        self._last_run: Stored | None = None
        """Only with `--devcompat-resume`."""
        self._interrupted: Stored | None = None
        if given.resume and folder.matrix_path.exists():
            stored = open_matrix(folder.matrix_path)
            if stored.matrix.cells:
                self._last_run = stored
                self._interrupted = None if has_ended(stored.matrix) else stored

    def settings(self) -> Settings:
        """An option that is not given is as it was then."""
        stored = self._last_run or self._baseline
        if not stored:
            return settings_of(self._config)
        selection, inherited = stored.matrix.selection, {"seed": [str(stored.matrix.seed)]}
        for option, name in (_CELL_OPTIONS | (_TARGET_OPTIONS if self._last_run else {})).items():
            if (value := selection.get(name)) is not None:
                inherited[option] = [str(item) for item in (value if isinstance(value, list) else [value])]
        if self._last_run:
            options = self._config.option
            options.keyword = options.keyword or str(selection.get("keyword") or "")
            options.markexpr = options.markexpr or str(selection.get("markers") or "")
        try:
            return settings_with(self._config, inherited)
        except SetupError as error:
            raise SetupError(f"in the selection of {stored.path}: {error} Give that option yourself.") from None

    def add_to(self, plan: Plan, supervisor: Supervisor) -> None:
        """Also settles the cases. Raises SetupError if an earlier run has nothing to do with the plan's targets."""
        settings, carried = plan.settings, None
        for stored in filter(None, (self._baseline, self._last_run)):
            folder = carried_cases(stored, supervisor.new_folder())
            if (stored.matrix.seed, stored.matrix.selection.get("level")) == (settings.seed, settings.level):
                carried = folder
            if stored is self._baseline:
                plan.baseline, plan.baseline_cases = stored.matrix, folder
                plan.baseline_path = stored.path
                _check_baseline(plan, stored)
            elif stored is self._interrupted:
                plan.interrupted = stored.matrix
        plan.cases = case_folder(settings, supervisor.new_folder(), carried)
        if self._interrupted:
            _check_resumable(plan, self._interrupted.path)
        elif self._last_run:
            plan.notes.append("the run in the report folder had ended, so this is a new one with its selection")
        elif settings.resume:
            plan.notes.append("there was no run to resume, so this one started from the beginning")


def expected_again(config: pytest.Config, plan: Plan, matrix: Matrix) -> Callable[[Cell], bool]:
    """Tells the baseline's cells that this run should have had from those that the user left out."""
    assert plan.baseline
    settings, earlier, before, now = (
        plan.settings,
        plan.baseline.targets,
        plan.baseline.selection,
        matrix.selection,
    )
    narrowed = any(now[name] and now[name] != before.get(name) for name in ("keyword", "markers"))
    narrowed |= any(config.getoption(name, None) for name in ("deselect", "lf", "ignore", "ignore_glob"))
    narrowed |= any(".py" in argument for argument in config.args)
    other_plan = (now["level"], now["modes"]) != (before.get("level", now["level"]), before.get("modes", []))
    if narrowed or other_plan or not matrix.complete:
        return lambda cell: False
    paired = {counterpart(name, target, earlier): target for name, target in matrix.targets.items()}

    def is_expected(name: str) -> bool:
        target = earlier[name]
        if name in paired:
            return target.level in ("", paired[name].level)
        stand_ins = [other for other in paired if other and family_of(earlier[other]) == family_of(target)]
        on_another_host = any(machine_of(other, earlier[other]) != machine_of(name, target) for other in stand_ins)
        devices = set(map(str, settings.devices))
        left_out = devices and not settings.every_device and not devices & {target.device, kind_of(target)}
        if left_out or (on_another_host and plan.targets):
            return False
        return target.framework in settings.frameworks if settings.frameworks else not settings.pythons

    targets = set(filter(is_expected, earlier))
    return lambda cell: (
        cell.target in targets and matches(cell.op, settings.ops) and matches(cell.dtype, settings.dtypes)
    )


def _check_baseline(plan: Plan, baseline: Stored) -> None:
    earlier = baseline.matrix.targets
    if not any(cell.verdict != "not-run" for cell in baseline.matrix.cells):
        raise SetupError(f"the baseline {baseline.path} has no cell that was run. Name another.")
    if plan.targets and not any(counterpart(target.id, target.record, earlier) for target in plan.targets):
        raise SetupError(
            f"the baseline {baseline.path} has {', '.join(names_of(earlier).values())}, and nothing like "
            f"{', '.join(map(str, plan.targets))}. Name a matrix of the same framework and kind of device."
        )
    if not baseline.matrix.complete:
        plan.notes.append("the baseline is from a run that was stopped, so it forgives nothing in its missing cells")


def _check_resumable(plan: Plan, path: Path) -> None:
    obstacles = [f"{t}: {'; '.join(why)}" for t in plan.targets if (why := plan.obstacles_to_resuming(t))]
    if plan.targets and not plan.done:
        cause = "; ".join(obstacles) or "it had other cases"
        raise SetupError(f"cannot resume {path} ({cause}). Start it as it was started, or without --devcompat-resume.")
    plan.notes += [f"started from the beginning, {obstacle}" for obstacle in obstacles]
    if plan.done:
        plan.notes.append(f"{counted(len(plan.done), 'cell')} came from the run that was resumed")
