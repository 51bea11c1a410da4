"""Copies the working folder into a mirror of the file system, so that `../data` still leads to the data."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_devcompat.errors import Refusal
from pytest_devcompat.guarding.in_job.devcompat_guard import Mirror, is_link
from pytest_devcompat.guarding.overlay import KERNEL_FOLDERS

MEGABYTE = 1 << 20


@dataclass
class Allowance:
    """How much may still be copied."""

    bytes: int
    files: int


class WorkingCopy:
    def __init__(self, scratch: Path, has_landlock: bool) -> None:
        """With Landlock a link is as safe as a copy, so less is copied and nothing is refused."""
        self.root = str(scratch / "files")
        self._mirror, self._scratch, self._has_landlock = Mirror(self.root), scratch, has_landlock
        most = 256 * MEGABYTE if has_landlock else 4096 * MEGABYTE
        self._for_folders = Allowance(min(most, shutil.disk_usage(scratch).free // 2), 100_000)
        self._for_others = Allowance(128 * MEGABYTE, 10_000)
        self._copied: list[Path] = []
        self._link_targets: list[Path] = []
        self._stamps: dict[str, tuple[int, int]] = {}

    def make(self, folders: Sequence[Path], words: Sequence[str]) -> None:
        """Copies these folders. What they link to, what `words` name and what lies beside them is copied if small."""
        folders = [folder.resolve() for folder in folders]
        for folder in folders:
            self._copy_folder(folder)
        others = [*self._link_targets, *(Path(path).resolve() for path in map(_path_in, words) if path)]
        if not self._has_landlock:
            others += _visible_entries(folders[0].parent)
        for path in others:
            # A copy of /dev/null would be a plain file.
            if (path.is_file() or path.is_dir()) and self._fits(path, self._for_others):
                self._copy(path)
        self._stamps = dict(self._current_stamps())

    def place_of(self, path: str) -> str:
        return self._mirror.place_of(os.path.realpath(path))

    def argument(self, word: str) -> str:
        """A full path into something that was copied leads to the copy."""
        path = _path_in(word, must_exist=False)
        if not (os.path.isabs(path) and self._is_copied(Path(path).resolve())):
            return word
        return word.removesuffix(path) + self.place_of(path)

    def changed_files(self) -> list[str]:
        now = dict(self._current_stamps())
        changed = [place for place in {**self._stamps, **now} if self._stamps.get(place) != now.get(place)]
        return [self._mirror.original_of(place) for place in changed]

    def _copy_folder(self, folder: Path) -> None:
        limit = f"{self._for_folders.bytes // MEGABYTE:,} MB or {self._for_folders.files:,} files"
        if self._fits(folder, self._for_folders):
            self._copy(folder)
        elif self._has_landlock:
            self._mirror.open_up(str(folder))
            self._copied.append(folder)
            for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_dir(), entry.name.startswith("."))):
                if not is_link(str(entry)) and self._measure(entry, self._for_folders):
                    self._copy(entry)
        else:
            raise Refusal(
                f"nothing can guard your files from the job: this machine has neither overlays nor Landlock, and "
                f"{folder} is too large to copy, with more than {limit}. Move the data out of that folder. "
                "If the job may change your files, give --allow-writes."
            )

    def _is_copied(self, path: Path) -> bool:
        return any(path.is_relative_to(copied) for copied in self._copied)

    def _fits(self, path: Path, allowance: Allowance) -> bool:
        return self._is_copied(path) or self._measure(path, allowance)

    def _measure(self, path: Path, allowance: Allowance) -> bool:
        """If the path fits into the allowance, takes its size from that."""
        size = files = 0
        for entry in self._entries(path):
            with contextlib.suppress(OSError):
                size += entry.lstat().st_size
            files += 1
            if size > allowance.bytes or files > allowance.files:
                return False
        allowance.bytes -= size
        allowance.files -= files
        return True

    def _entries(self, path: Path) -> Iterator[Path]:
        yield path
        if self._is_copied_by_entry(path):
            for entry in path.iterdir():
                yield from self._entries(entry)

    def _is_copied_by_entry(self, path: Path) -> bool:
        """A Python environment is large and holds no data, so it is linked."""
        if is_link(str(path)) or not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            return False
        is_an_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").is_dir()
        if is_an_environment and path != Path.cwd():
            return False
        return not (path == self._scratch or str(path) in KERNEL_FOLDERS)

    def _copy(self, path: Path) -> None:
        place = self._mirror.place_of(str(path))
        self._mirror.open_up(str(path.parent))
        if is_link(place):
            os.unlink(place)
        if os.path.isdir(place):  # something inside it has been copied already
            for entry in path.iterdir():
                if not is_link(str(entry)):
                    self._copy(entry)
        elif not os.path.exists(place):
            self._copy_entry(path, place)
        self._copied.append(path)

    def _copy_entry(self, path: Path, place: str) -> None:
        if is_link(str(path)):
            self._copy_link(path, place)
        elif self._is_copied_by_entry(path):
            os.mkdir(place)
            for entry in path.iterdir():
                self._copy_entry(entry, os.path.join(place, entry.name))
        elif path.is_file() and os.access(path, os.R_OK):
            shutil.copy2(path, place)
        else:
            self._mirror.link(str(path), place)

    def _copy_link(self, link: Path, place: str) -> None:
        """The new link leads into the mirror too."""
        target = os.path.realpath(link)
        self._link_targets.append(Path(target))
        text = os.readlink(link)
        try:
            os.symlink(self._mirror.place_of(target) if os.path.isabs(text) else text, place, link.is_dir())
        except OSError:
            self._mirror.link(target, place)

    def _current_stamps(self) -> Iterator[tuple[str, tuple[int, int]]]:
        folders = [self.root]
        while folders:
            with contextlib.suppress(OSError):
                for entry in os.scandir(folders.pop()):
                    if is_link(entry.path):
                        continue
                    if entry.is_dir():
                        folders.append(entry.path)
                    else:
                        yield entry.path, (entry.stat().st_mtime_ns, entry.stat().st_size)


def _path_in(word: str, must_exist: bool = True) -> str:
    """From `PATH` or `--option=PATH`. Empty if there is no such file."""
    path = word if os.path.exists(word) else word.rpartition("=")[2]
    return path if os.path.exists(path) or not must_exist else ""


def _visible_entries(folder: Path) -> list[Path]:
    """Hidden ones are settings and keys, which have no place in a temporary folder."""
    with contextlib.suppress(OSError):
        return sorted(path for path in folder.iterdir() if not (path.name.startswith(".") or is_link(str(path))))
    return []
