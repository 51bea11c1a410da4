"""The report folder: the matrix, the matrices before it, and the scripts that they name."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.records import Cell, Matrix

_SCRIPT_NAME = re.compile(r"\w+_[0-9a-f]{10}\.py")
_CELLS_IN_A_PART = 1000
_RENDERED = ("matrix.html", "matrix.md", "matrix.csv", "matrix.xml")
"""The reports of an earlier matrix would pass for those of a new one."""


def write_script(folder: Path, stem: str, text: str) -> str:
    """Returns its path from the matrix. The name follows the content, so an earlier matrix keeps its scripts."""
    name = f"repro/{stem}_{hashlib.sha256(text.encode()).hexdigest()[:10]}.py"
    if not (folder / name).exists():
        write_whole(folder / name, text)
    return name


def receive_script(folder: Path, name: str, text: str) -> None:
    """One that a host of a fleet has written."""
    if _SCRIPT_NAME.fullmatch(name.removeprefix("repro/")) and not (folder / name).exists():
        write_whole(folder / name, text)


def as_json(matrix: Matrix) -> bytes:
    return b"".join(json_parts(matrix))


def json_parts(matrix: Matrix) -> Iterator[bytes]:
    """One cell on a line: compact, and readable in a diff. ASCII, so that no editor's encoding can harm it."""
    head = json.dumps({name: value for name, value in matrix.items() if name != "cells"}, indent=1, allow_nan=False)
    yield head[:-2].encode() + b',\n "cells": [\n'
    for start in range(0, len(matrix["cells"]), _CELLS_IN_A_PART):
        yield b",\n" * bool(start) + b",\n".join(map(_line, matrix["cells"][start : start + _CELLS_IN_A_PART]))
    yield b"\n ]\n}\n"


def _line(cell: Cell) -> bytes:
    try:
        line = msgspec.json.encode(cell)
    except UnicodeEncodeError:
        line = b"\xff"
    return line if line.isascii() else json.dumps(cell, separators=(",", ":"), allow_nan=False).encode()


class ReportFolder:
    """Belongs to one run from `claim` to `release`."""

    def __init__(self, path: Path, option: str = "--devcompat-report") -> None:
        """`option` is the one by which the user names another."""
        self.path, self._option = path, option
        self.matrix_path = path / "matrix.json"
        self._lock = FileLock(path / ".lock")
        self._saved: Matrix | None = None

    def claim(self) -> None:
        advice = f"Name another folder with {self._option}=DIR."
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
        if not self._saved and self.matrix_path.exists():
            earlier = self.matrix_path.read_bytes()
            # An interrupted run must not push out the last whole matrix.
            kept = "interrupted" if _is_incomplete(earlier) else "previous"
            write_whole(self.path / f"matrix.{kept}.json", earlier)
        for name in () if self._saved else _RENDERED:
            (self.path / name).unlink(missing_ok=True)
        write_whole(self.matrix_path, json_parts(matrix))
        self._saved = matrix

    def last_whole_matrix(self) -> Path | None:
        paths = (self.matrix_path, self.path / "matrix.previous.json")
        return next((path for path in paths if path.is_file() and not _is_incomplete(path.read_bytes())), None)

    def release(self) -> None:
        if self._saved:
            self._remove_unnamed_scripts(self._saved)
        self._lock.release()

    def _remove_unnamed_scripts(self, saved: Matrix) -> None:
        """Any JSON file here may be a matrix that the user keeps, in any encoding."""
        with contextlib.suppress(OSError):
            others = (path for path in self.path.glob("*.json") if path != self.matrix_path)
            texts = (path.read_bytes().replace(b"\0", b"") for path in others)
            named = {name.decode() for text in texts for name in re.findall(rb"repro\\?/(\w+\.py)", text)}
            named |= {f["repro"].removeprefix("repro/") for cell in saved["cells"] for f in cell["findings"]}
            for script in filter(_SCRIPT_NAME.fullmatch, set(os.listdir(self.path / "repro")) - named):
                (self.path / "repro" / script).unlink()


class _Completeness(msgspec.Struct):
    complete: bool


def _is_incomplete(content: bytes) -> bool:
    try:
        return not msgspec.json.decode(content, type=_Completeness).complete
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def write_whole(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    """A reader, or a run that is killed, sees the old file or the new one."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        content = content.encode() if isinstance(content, str) else content
        with open(partial, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
