"""Copies the working folder into a mirror of the file system, so that `../data` still leads to the data."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_devcompat.errors import Refusal
from pytest_devcompat.guarding.in_job.devcompat_guard import Mirror, is_link
from pytest_devcompat.guarding.overlay import KERNEL_FOLDERS

MB = 1 << 20
MOST_BYTES_WITH_LANDLOCK = 256 * MB
MOST_BYTES_WITHOUT_LANDLOCK = 4096 * MB
MOST_FILES = 100_000
MOST_EXTRA_BYTES = 128 * MB
MOST_EXTRA_FILES = 10_000


@dataclass
class _Budget:
    """How much may still be copied."""

    bytes: int
    files: int


class _Stamp(NamedTuple):
    """A file whose stamp has changed has been written."""

    modified_ns: int
    size: int


class WorkingCopy:
    def __init__(self, scratch: Path, has_landlock: bool) -> None:
        """Under Landlock a link is as safe as a copy, so less is copied and nothing is refused."""
        self.root = str(scratch / "files")
        self._mirror = Mirror(self.root)
        self._scratch = scratch
        self._has_landlock = has_landlock
        most_bytes = MOST_BYTES_WITH_LANDLOCK if has_landlock else MOST_BYTES_WITHOUT_LANDLOCK
        half_of_the_disk = shutil.disk_usage(scratch).free // 2
        self._folder_budget = _Budget(min(most_bytes, half_of_the_disk), MOST_FILES)
        self._extra_budget = _Budget(MOST_EXTRA_BYTES, MOST_EXTRA_FILES)
        self._copied: list[Path] = []
        self._link_targets: list[Path] = []
        self._first_stamps: dict[str, _Stamp] = {}

    def make(self, folders: Sequence[Path], arguments: Sequence[str]) -> None:
        """Copies the folders, of which the first is the working folder, and then the extra paths that are small."""
        folders = [folder.resolve() for folder in folders]
        for folder in folders:
            self._copy_folder(folder)
        for path in self._extra_paths(folders[0], arguments):
            # A device is left alone, since a copy of /dev/null would be a plain file.
            is_file_or_folder = path.is_file() or path.is_dir()
            if is_file_or_folder and (self._is_copied(path) or self._try_to_reserve(path, self._extra_budget)):
                self._copy(path)
        self._first_stamps = self._current_stamps()

    def place_of(self, path: str) -> str:
        return self._mirror.place_of(os.path.realpath(path))

    def argument(self, word: str) -> str:
        """If the argument is an absolute path into something that was copied, it is changed to lead to the copy."""
        path = _path_in(word)
        if os.path.isabs(path) and self._is_copied(Path(path).resolve()):
            return word.removesuffix(path) + self.place_of(path)
        return word

    def changed_files(self) -> list[str]:
        before = self._first_stamps
        after = self._current_stamps()
        changed = [place for place in before | after if before.get(place) != after.get(place)]
        return [self._mirror.original_of(place) for place in changed]

    def _extra_paths(self, working_folder: Path, arguments: Sequence[str]) -> list[Path]:
        """Other paths that the job is likely to write: the targets of links, and those that its arguments name."""
        paths = list(self._link_targets)
        for argument in arguments:
            path = _path_in(argument)
            if os.path.exists(path):
                paths.append(Path(path).resolve())
        if not self._has_landlock:
            # Nothing else would guard `../output` from native code.
            paths += _visible_entries(working_folder.parent)
        return paths

    def _copy_folder(self, folder: Path) -> None:
        budget = self._folder_budget
        if self._is_copied(folder) or self._try_to_reserve(folder, budget):
            self._copy(folder)
        elif self._has_landlock:
            self._copy_what_fits(folder)
        else:
            raise Refusal(
                f"nothing can guard your files from the job: this machine has neither overlays nor Landlock, and "
                f"{folder} is too large to copy, with more than {budget.bytes // MB:,} MB or {budget.files:,} files. "
                "Move the data out of that folder. If the job may change your files, give --allow-writes."
            )

    def _copy_what_fits(self, folder: Path) -> None:
        """The entries that do not fit stay links. Files come before folders, and hidden entries after the others."""
        self._mirror.expand(str(folder))
        self._copied.append(folder)
        for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_dir(), entry.name.startswith("."))):
            if not is_link(str(entry)) and self._try_to_reserve(entry, self._folder_budget):
                self._copy(entry)

    def _is_copied(self, path: Path) -> bool:
        return any(path.is_relative_to(copied) for copied in self._copied)

    def _try_to_reserve(self, path: Path, budget: _Budget) -> bool:
        """If the path fits into the budget, takes its size from the budget and returns True."""
        size = 0
        files = 0
        for entry in self._walk(path):
            with contextlib.suppress(OSError):
                size += entry.lstat().st_size
            files += 1
            if size > budget.bytes or files > budget.files:
                return False
        budget.bytes -= size
        budget.files -= files
        return True

    def _walk(self, path: Path) -> Iterator[Path]:
        yield path
        if self._is_folder_to_copy(path):
            for entry in path.iterdir():
                yield from self._walk(entry)

    def _is_folder_to_copy(self, path: Path) -> bool:
        """The other folders are only linked."""
        if is_link(str(path)) or not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            return False
        # A Python environment is large, and holds no data.
        is_an_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").is_dir()
        if is_an_environment and path != Path.cwd():
            return False
        return path != self._scratch and str(path) not in KERNEL_FOLDERS

    def _copy(self, path: Path) -> None:
        """Replaces the path's link in the mirror with a copy."""
        place = self._mirror.place_of(str(path))
        self._mirror.expand(str(path.parent))
        if is_link(place):
            os.unlink(place)
        if os.path.isdir(place):
            # Something inside it has been copied already, so only the rest is copied now.
            for entry in path.iterdir():
                if not is_link(str(entry)):
                    self._copy(entry)
        elif not os.path.exists(place):
            self._copy_to_free_place(path, place)
        self._copied.append(path)

    def _copy_to_free_place(self, path: Path, place: str) -> None:
        if is_link(str(path)):
            self._copy_link(path, place)
        elif self._is_folder_to_copy(path):
            os.mkdir(place)
            for entry in path.iterdir():
                self._copy_to_free_place(entry, os.path.join(place, entry.name))
        elif path.is_file() and os.access(path, os.R_OK):
            shutil.copy2(path, place)
        else:
            self._mirror.link(str(path), place)

    def _copy_link(self, link: Path, place: str) -> None:
        """The new link leads into the mirror. A relative link does so without a change."""
        real_target = os.path.realpath(link)
        self._link_targets.append(Path(real_target))
        target = os.readlink(link)
        try:
            if os.path.isabs(target):
                target = self._mirror.place_of(real_target)
            os.symlink(target, place, target_is_directory=link.is_dir())
        except OSError:
            self._mirror.link(real_target, place)

    def _current_stamps(self) -> dict[str, _Stamp]:
        """The stamp of each file in the mirror. Links are not followed, since they lead to the real files."""
        stamps = {}
        folders = [self.root]
        while folders:
            with contextlib.suppress(OSError):
                for entry in os.scandir(folders.pop()):
                    if is_link(entry.path):
                        continue
                    if entry.is_dir():
                        folders.append(entry.path)
                    else:
                        stamps[entry.path] = _Stamp(entry.stat().st_mtime_ns, entry.stat().st_size)
        return stamps


def _path_in(argument: str) -> str:
    """The part of an argument that may be a path. The argument is `PATH` or `--option=PATH`."""
    if os.path.exists(argument):
        return argument
    return argument.rpartition("=")[2]


def _visible_entries(folder: Path) -> list[Path]:
    """Hidden entries are settings and keys, which should not be copied into a temporary folder."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and not is_link(str(path)))
    except OSError:
        return []
