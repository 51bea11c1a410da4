"""The report folder: the matrix, the matrices before it, and the scripts that they name."""

from __future__ import annotations

import contextlib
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
from pytest_devcompat.own_files import JUNIT, MARKDOWN, MATRIX, PAGE, SPREADSHEET, short_digest, write_whole

_SCRIPT_NAME = re.compile(r"\w+_[0-9a-f]{10}\.py")
_CELLS_IN_A_PART = 1000
_REPORTS = {"matrix.html": PAGE, "matrix.md": MARKDOWN, "matrix.csv": SPREADSHEET, "matrix.xml": JUNIT}
"""The reports of an earlier matrix would pass for those of a new one."""


def write_script(folder: Path, stem: str, text: str) -> str:
    """Returns its path from the matrix. The name follows the content, so an earlier matrix keeps its scripts."""
    name = f"repro/{stem}_{short_digest(text.encode())}.py"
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
    fields = msgspec.to_builtins(msgspec.structs.replace(matrix, cells=[]))
    del fields["cells"]
    head = json.dumps(fields, indent=1, allow_nan=False)
    yield head[:-2].encode() + b',\n "cells": [\n'
    for start in range(0, len(matrix.cells), _CELLS_IN_A_PART):
        yield b",\n" * bool(start) + b",\n".join(map(_line, matrix.cells[start : start + _CELLS_IN_A_PART]))
    yield b"\n ]\n}\n"


def _line(cell: Cell) -> bytes:
    try:
        line = msgspec.json.encode(cell)
    except UnicodeEncodeError:
        line = b"\xff"
    return (
        line
        if line.isascii()
        else json.dumps(msgspec.to_builtins(cell), separators=(",", ":"), allow_nan=False).encode()
    )


class ReportFolder:
    """Belongs to one run from `claim` to `release`."""

    def __init__(self, path: Path, option: str = "--devcompat-report") -> None:
        """`option` is the one by which the user names another."""
        self.path, self.option = path, option
        self.matrix_path = path / "matrix.json"
        self.accepted_path = path / "matrix.baseline.json"
        self._previous_path = path / "matrix.previous.json"
        self._interrupted_path = path / "matrix.interrupted.json"
        self._lock = FileLock(path / ".devcompat.lock")
        self._saved: Matrix | None = None
        self._baseline: Path | None = None
        self.is_its_own_baseline = False

    def check(self) -> None:
        """Refuses a folder in which a file of the user's has the name of one of our matrices."""
        for path in (self.matrix_path, self.accepted_path, self._previous_path, self._interrupted_path):
            MATRIX.check(path, self.option)

    def claim(self) -> None:
        self.check()
        self.lock(self.path / "repro")

    def lock(self, *inner: Path) -> None:
        """Makes the folder and these inner ones, and keeps other runs out."""
        advice = f"Name another folder with {self.option}=DIR."
        try:
            for folder in (self.path, *inner):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
            self._lock.acquire(timeout=0)
        except Timeout:
            raise SetupError(f"another run is writing to the report folder {self.path}. {advice}") from None
        except NotImplementedError:
            pass  # some network file systems have no locks
        except OSError as error:
            raise SetupError(f"cannot write to the report folder {self.path}: {error.strerror}. {advice}") from None

    def is_named_by(self, path: Path) -> bool:
        """Whether the path is this folder, or its matrix."""
        return path.resolve() in (self.path.resolve(), self.matrix_path.resolve())

    def take_baseline(self, named: Path) -> Path:
        """The file to compare with, which this run will keep. The folder itself stands for its last accepted matrix."""
        self.is_its_own_baseline = self.is_named_by(named)
        if not self.is_its_own_baseline:
            self._baseline = named
        elif self.accepted_path.is_file():
            self._baseline = self.accepted_path
        else:
            self._baseline = self.last_whole_matrix() or self.matrix_path
        return self._baseline

    def keep_as_baseline(self, path: Path) -> None:
        if path != self.accepted_path:
            MATRIX.write(self.accepted_path, path.read_bytes(), self.option)

    def save(self, matrix: Matrix) -> None:
        if not self._saved:
            self._put_earlier_results_aside()
        write_whole(self.matrix_path, json_parts(matrix))
        self._saved = matrix

    def last_whole_matrix(self) -> Path | None:
        paths = (self.matrix_path, self._previous_path)
        return next((path for path in paths if path.is_file() and not _is_incomplete(path.read_bytes())), None)

    def release(self) -> None:
        if self._saved:
            self._remove_unnamed_scripts(self._saved)
        self._lock.release()

    def _put_earlier_results_aside(self) -> None:
        if self._baseline and self.is_its_own_baseline:
            self.keep_as_baseline(self._baseline)
        if self.matrix_path.exists():
            earlier = self.matrix_path.read_bytes()
            # An interrupted run must not push out the last whole matrix.
            kept = self._interrupted_path if _is_incomplete(earlier) else self._previous_path
            is_the_baseline = self._baseline and self._baseline.resolve() == kept.resolve()
            if self.is_its_own_baseline or not is_the_baseline:
                write_whole(kept, earlier)
        for name, kind in _REPORTS.items():
            kind.remove(self.path / name)

    def _remove_unnamed_scripts(self, saved: Matrix) -> None:
        """Any JSON file here may be a matrix that the user keeps, in any encoding."""
        with contextlib.suppress(OSError):
            others = (path for path in self.path.glob("*.json") if path != self.matrix_path)
            texts = (path.read_bytes().replace(b"\0", b"") for path in others)
            named = {name.decode() for text in texts for name in re.findall(rb"repro\\?/(\w+\.py)", text)}
            named |= {f.repro.removeprefix("repro/") for cell in saved.cells for f in cell.findings}
            for name in set(os.listdir(self.path / "repro")) - named:
                if _is_our_script(self.path / "repro" / name):
                    (self.path / "repro" / name).unlink()


def _is_our_script(path: Path) -> bool:
    """Its name ends in the digest of its content, unless it is the user's or the user has edited it."""
    if not _SCRIPT_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    return path.stem.endswith(short_digest(path.read_bytes()))


class _Completeness(msgspec.Struct):
    complete: bool


def _is_incomplete(content: bytes) -> bool:
    try:
        return not msgspec.json.decode(content, type=_Completeness).complete
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
