"""Finds the folder with a run's cases, and draws them if they are not stored."""

from __future__ import annotations

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_devcompat.engine.settings import LEVELS, Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.own_files import CASES_FILE

DRAWING_PROCESSES = 2
"""This is fixed, because what Hypothesis draws for an op must not depend on the number of cores."""


def case_folder(settings: Settings, scratch: Path, carried: Path | None = None) -> Path:
    """Returns the folder of the stored cases, or a folder in the report with drawn ones.

    `carried` holds the cases that an earlier run drew for this seed and level. They are not drawn again.
    """
    count = max(LEVELS[settings.level].eager, case_files.STORED_COUNT)
    ops = [op.name for op in catalogue.matching(settings.ops)]
    if settings.seed == 0 and count == case_files.STORED_COUNT:
        ops = [op for op in ops if not case_files.stored_path(op).exists()]
    if not ops:
        return case_files.STORED

    to_draw = []
    for op in ops:
        if carried and (carried / f"{op}.json").exists():
            shutil.copy(carried / f"{op}.json", scratch)
        else:
            to_draw.append(op)
    shares = [to_draw[start::DRAWING_PROCESSES] for start in range(DRAWING_PROCESSES)]
    with ThreadPoolExecutor(DRAWING_PROCESSES) as pool:
        drawings = [pool.submit(_draw, settings, share, count, scratch) for share in shares if share]
        for drawing in drawings:
            drawing.result()
    return _save(scratch, settings.report)


def _draw(settings: Settings, ops: list[str], count: int, scratch: Path) -> None:
    command = [sys.executable, "-m", "pytest_devcompat.draw"]
    command += [f"--seed={settings.seed}", f"--count={count}", f"--into={scratch}"]
    if settings.seed == 0:
        command.append("--after-stored")
    command += [f"--extension={source}" for source in settings.extensions]
    drawing = subprocess.run([*command, *ops], cwd=scratch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if drawing.returncode:
        lines = drawing.stderr.strip().splitlines()
        cause = lines[-1] if lines else f"status {drawing.returncode}"
        raise SetupError(f"Hypothesis could not draw cases: {cause}. Seed 0 at the default level needs no drawing.")


def _save(scratch: Path, report: Path) -> Path:
    files = sorted(scratch.glob("*.json"))
    digest = case_files.digest(scratch, sorted(file.stem for file in files))
    folder = report / "cases" / digest
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        CASES_FILE.write(folder / file.name, file.read_bytes(), "--devcompat-report")
    return folder
