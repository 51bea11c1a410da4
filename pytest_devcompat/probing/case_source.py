"""Where a run's cases come from."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from pytest_devcompat.errors import SetupError
from pytest_devcompat.ops import case_files
from pytest_devcompat.probing.settings import CASES, Settings


def case_folder(settings: Settings, scratch: Path) -> Path:
    """The stored cases, or cases drawn now. Those are also saved in the report folder."""
    count = max(CASES[settings.level]["eager"], case_files.STORED_COUNT)
    if settings.seed == 0 and count == case_files.STORED_COUNT:
        return case_files.STORED
    command = [sys.executable, "-m", "pytest_devcompat.ops.draw", f"--seed={settings.seed}", f"--count={count}"]
    command += [f"--into={scratch}", *["--after-stored"] * (settings.seed == 0), "--", *settings.ops]
    drawing = subprocess.run(command, cwd=scratch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if drawing.returncode:
        cause = (drawing.stderr.strip().splitlines() or [f"status {drawing.returncode}"])[-1]
        raise SetupError(f"Hypothesis could not draw cases: {cause}. Seed 0 at the default level needs no drawing.")
    drawn = sorted(scratch.glob("*.json"))
    saved = settings.report / "cases" / case_files.digest(scratch, sorted(path.stem for path in drawn))
    saved.mkdir(parents=True, exist_ok=True)
    for path in drawn:
        shutil.copyfile(path, saved / path.name)
    return saved
