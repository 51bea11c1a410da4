"""Where a run's cases come from."""

from __future__ import annotations

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_devcompat.engine.settings import CASES, Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.own_files import CASES_FILE

DRAWING_PROCESSES = 2


def case_folder(settings: Settings, scratch: Path, carried: Path | None = None) -> Path:
    """The stored cases, or drawn ones, which are also saved in the report folder.

    `carried` has those that an earlier run drew for this seed and level.
    """
    count = max(CASES[settings.level]["eager"], case_files.STORED_COUNT)
    names = [op.name for op in catalogue.matching(settings.ops)]
    if settings.seed == 0 and count == case_files.STORED_COUNT:
        names = [name for name in names if not case_files.stored_path(name).exists()]
    if not names:
        return case_files.STORED
    for path in carried.glob("*.json") if carried else ():
        if path.stem in names:
            shutil.copyfile(path, scratch / path.name)
            names.remove(path.stem)
    command = [sys.executable, "-m", "pytest_devcompat.draw", f"--seed={settings.seed}", f"--count={count}"]
    command += [f"--into={scratch}", *["--after-stored"] * (settings.seed == 0)]
    command += [f"--extension={source}" for source in settings.extensions]
    # A fixed share for each process, since what Hypothesis draws must not depend on this machine's cores.
    shares = [names[start::DRAWING_PROCESSES] for start in range(min(DRAWING_PROCESSES, len(names)))]
    with ThreadPoolExecutor(DRAWING_PROCESSES) as pool:
        list(pool.map(lambda share: _draw([*command, *share], scratch), shares))
    drawn = sorted(scratch.glob("*.json"))
    saved = settings.report / "cases" / case_files.digest(scratch, sorted(path.stem for path in drawn))
    saved.mkdir(parents=True, exist_ok=True)
    for path in drawn:
        CASES_FILE.write(saved / path.name, path.read_bytes(), "--devcompat-report")
    return saved


def _draw(command: list[str], scratch: Path) -> None:
    drawing = subprocess.run(command, cwd=scratch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if drawing.returncode:
        cause = (drawing.stderr.strip().splitlines() or [f"status {drawing.returncode}"])[-1]
        raise SetupError(f"Hypothesis could not draw cases: {cause}. Seed 0 at the default level needs no drawing.")
