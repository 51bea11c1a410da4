"""The report folder: the matrix, the matrices before it, and the scripts that they name."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.records import Matrix

_SCRIPT_NAME = re.compile(r"\w+_[0-9a-f]{10}\.py")


def write_script(folder: Path, stem: str, text: str) -> str:
    """Returns its path from the matrix. The name follows the content, so an earlier matrix keeps its scripts."""
    name = f"repro/{stem}_{hashlib.sha256(text.encode()).hexdigest()[:10]}.py"
    if not (folder / name).exists():
        _write_whole(folder / name, text)
    return name


def as_json(matrix: Matrix) -> str:
    """One cell on a line: compact, and readable in a diff."""
    head = json.dumps({name: value for name, value in matrix.items() if name != "cells"}, indent=1, allow_nan=False)
    cells = ",\n".join(json.dumps(cell, separators=(",", ":"), allow_nan=False) for cell in matrix["cells"])
    return f'{head[:-2]},\n "cells": [\n{cells}\n ]\n}}\n'


class ReportFolder:
    """Belongs to one run from `claim` to `release`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.matrix_path = path / "matrix.json"
        self._lock = FileLock(path / ".lock")
        self._saved = False

    def claim(self) -> None:
        advice = "Name another folder with --devcompat-report=DIR."
        try:
            (self.path / "repro").mkdir(parents=True, exist_ok=True)
            for folder in (self.path, self.path / "repro"):
                tempfile.TemporaryFile(dir=folder).close()
            self._lock.acquire(timeout=0)
        except Timeout:
            raise SetupError(f"another run is writing to the report folder {self.path}. {advice}") from None
        except NotImplementedError:
            pass  # some network file systems have no locks
        except OSError as error:
            raise SetupError(f"cannot write to the report folder {self.path}: {error.strerror}. {advice}") from None
        if self.matrix_path.is_dir():
            raise SetupError(f"cannot write {self.matrix_path}: it is a folder. {advice}")

    def save(self, matrix: Matrix) -> None:
        text = as_json(matrix)
        if not self._saved and self.matrix_path.exists():
            earlier = self.matrix_path.read_bytes()
            # An interrupted run must not push out the last whole matrix.
            kept = "interrupted" if _is_incomplete(earlier) else "previous"
            _write_whole(self.path / f"matrix.{kept}.json", earlier)
        _write_whole(self.matrix_path, text)
        self._saved = True

    def release(self) -> None:
        if self._saved:
            self._remove_unnamed_scripts()
        self._lock.release()

    def _remove_unnamed_scripts(self) -> None:
        """Any JSON file here may be a matrix that the user keeps, in any encoding."""
        with contextlib.suppress(OSError):
            texts = (path.read_bytes().replace(b"\0", b"").decode("latin-1") for path in self.path.glob("*.json"))
            named = {name for text in texts for name in re.findall(r"repro\\?/(\w+\.py)", text)}
            for script in (self.path / "repro").iterdir():
                if _SCRIPT_NAME.fullmatch(script.name) and script.name not in named:
                    script.unlink()


def _is_incomplete(content: bytes) -> bool:
    try:
        return json.loads(content)["complete"] is False
    except (ValueError, KeyError, TypeError):
        return False


def _write_whole(path: Path, content: str | bytes) -> None:
    """A reader, or a run that is killed, sees the old file or the new one."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
