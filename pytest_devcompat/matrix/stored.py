"""A matrix on disk, with the scripts and cases beside it: as a file, a report folder or a tar archive."""

from __future__ import annotations

import lzma
import os
import posixpath
import re
import stat
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.decoding import NotAMatrix, decode
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.own_files import write_whole
from pytest_devcompat.privacy import scrubber

LARGEST_MEGABYTES = 400
"""About half a million cells."""
LARGEST_SCRIPT_BYTES = 4 << 20
LARGEST_ARCHIVE_MEGABYTES = 2000
"""Unpacked."""
ARCHIVE_ENDINGS = (".tar", ".tar.xz", ".txz", ".tar.gz", ".tgz", ".tar.bz2")

_SCRIPT = re.compile(r"repro/[\w.+-]+\.py", re.ASCII)
_QUOTED_MESSAGE = re.compile(rb"\nSEEN = .*")
_CASE_FILE = re.compile(r"cases/[0-9a-f]+/\w+\.json", re.ASCII)


@dataclass
class Stored:
    """A matrix may come from anyone, so it can name no file outside `repro/` and `cases/`, not even by a link."""

    matrix: Matrix
    path: Path
    packed: Mapping[str, bytes] | None = None
    """An archive's files by their path from the matrix, each compressed again to save memory."""
    _listed: dict[str, set[str]] = field(default_factory=dict)

    @cached_property
    def folder(self) -> Path:
        """Where its scripts are, or would be once the archive is unpacked."""
        return self.path.parent if self.packed is None else self.path

    def read(self, name: str) -> bytes | None:
        """A script or a case file. None if it was not carried along with the matrix."""
        content = self._read_as_it_is(name)
        return content and self._without_secrets(content)

    def _without_secrets(self, script: bytes) -> bytes:
        """The message that a script quotes is the only part of it that we did not make up."""
        return _QUOTED_MESSAGE.sub(lambda line: scrubber().hide_in_bytes(line[0]), script, count=1)

    def _read_as_it_is(self, name: str) -> bytes | None:
        if not self.has(name):
            return None
        if self.packed is not None:
            return zlib.decompress(self.packed[name])
        try:
            # A page reads tens of thousands of them, and `open` makes twice as many system calls.
            descriptor = os.open(f"{self.folder}/{name}", os.O_RDONLY | getattr(os, "O_BINARY", 0))
            try:
                size = os.fstat(descriptor).st_size
                return os.read(descriptor, size) if size <= LARGEST_SCRIPT_BYTES else None
            finally:
                os.close(descriptor)
        except OSError:
            return None

    def has(self, name: str) -> bool:
        if not (_SCRIPT.fullmatch(name) or _CASE_FILE.fullmatch(name)):
            return False
        folder, _, file = name.rpartition("/")
        return file in self._plain_files(folder) if self.packed is None else name in self.packed

    def case_files(self) -> Iterator[str]:
        found = (path.relative_to(self.folder).as_posix() for path in self.folder.glob("cases/*/*.json"))
        names = sorted(found if self.packed is None else self.packed)
        return (name for name in names if name.startswith("cases/") and self.has(name))

    def copy(self, name: str, folder: Path) -> bool:
        """Whether the folder has the file afterwards. Its name follows its content, so one that is there stays."""
        destination = folder / name
        if os.path.lexists(destination):
            return self.has(name)
        content = self.read(name)
        if content is None:
            return False
        destination.parent.mkdir(parents=True, exist_ok=True)
        write_whole(destination, content)
        return True

    def _plain_files(self, name: str) -> set[str]:
        if name not in self._listed:
            folder = self.folder / name
            try:
                with os.scandir(folder) as entries:
                    files = {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
            except OSError:
                files = set()
            self._listed[name] = files if folder.resolve() == self.folder.resolve() / name else set()
        return self._listed[name]


def open_matrix(path: Path) -> Stored:
    """Raises SetupError, with the file's name and the cause."""
    try:
        path = path / "matrix.json" if path.is_dir() else path
        if path.name.lower().endswith(ARCHIVE_ENDINGS):
            return _unpacked(path)
        with open(path, "rb") as file:
            about = os.fstat(file.fileno())
            return Stored(decode(_limited(file, about.st_size if stat.S_ISREG(about.st_mode) else None)), path)
    except FileNotFoundError:
        raise SetupError(f"{path} does not exist. Name a matrix.json, or the folder that holds one.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror or error}.") from None
    except NotAMatrix as reason:
        raise SetupError(f"{path} {reason}.") from None


def _limited(file: IO[bytes], size: int | None) -> bytes:
    """The size of a pipe is not known before it is read."""
    limit = LARGEST_MEGABYTES * 10**6
    if (size or 0) <= limit and len(content := file.read(limit + 1 if size is None else -1)) <= limit:
        return content
    raise NotAMatrix(f"is larger than {LARGEST_MEGABYTES} MB, the limit for a matrix. Merge fewer targets into one")


def _unpacked(path: Path) -> Stored:
    """Nothing is written to disk, so no member's name or link can do harm."""
    matrices: dict[str, bytes] = {}
    files: dict[str, bytes] = {}
    if not path.stat().st_size:
        raise NotAMatrix("is empty")
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.offset_data + member.size > LARGEST_ARCHIVE_MEGABYTES * 10**6:
                    raise NotAMatrix(f"unpacks to more than {LARGEST_ARCHIVE_MEGABYTES} MB, the limit for an archive")
                name, file = posixpath.normpath(member.name), archive.extractfile(member) if member.isfile() else None
                if file and posixpath.basename(name) == "matrix.json":
                    matrices[name] = _limited(file, member.size)
                elif file and name.endswith((".py", ".json")) and member.size <= LARGEST_SCRIPT_BYTES:
                    files[name] = zlib.compress(file.read(), 1)
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
        raise NotAMatrix("is cut short, or is no tar archive. Copy it again") from None
    if len(matrices) != 1:
        raise NotAMatrix(f"holds {len(matrices) or 'no'} files named matrix.json, and must hold one")
    name, content = matrices.popitem()
    inner = name.removesuffix("matrix.json")
    return Stored(decode(content), path, {key.removeprefix(inner): value for key, value in files.items()})
