"""Chooses the best view of the files that this machine can give, and tells how to start a job in it."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs

from pytest_devcompat.guarding import landlock, overlay
from pytest_devcompat.guarding.copying import WorkingCopy
from pytest_devcompat.guarding.in_job import devcompat_guard

OVERLAY_SECONDS = 30
"""To find out whether an overlay works. A network file system that is down would hold it up for ever."""
WAY_OUT = "If the job may change your files, give --allow-writes"


class FileView:
    """The files as they are, for a user who has allowed writes. The subclasses guard them."""

    folder: str | None = None
    """Where the job starts, if not in the working folder."""
    limit = ""
    """What this view cannot guard, in words."""
    advice = ""
    """For a job that fails, where the view may be the cause."""

    def command(self, words: Sequence[str]) -> list[str]:
        return list(words)

    def argument(self, word: str) -> str:
        """One of the job's own, which may be a path."""
        return word

    def variables(self) -> dict[str, str]:
        return {}

    def changed_files(self) -> list[str]:
        """The real paths of those that the job has written or removed in its view."""
        return []


class OverlayView(FileView):
    """Every file system lies under an overlay, in a mount namespace of the job's own."""

    advice = f"It ran under an overlay, which throws its writes away. {WAY_OUT}"

    def __init__(self, scratch: Path, shared: Sequence[Path]) -> None:
        self._scratch, self._shared = scratch, [str(path.resolve()) for path in shared]

    def works(self) -> bool:
        if sys.platform != "linux":
            return False
        trial = OverlayView(self._scratch / "trial", ())
        try:
            return subprocess.run(trial.command([]), capture_output=True, timeout=OVERLAY_SECONDS).returncode == 0
        except subprocess.TimeoutExpired:
            return False

    def command(self, words: Sequence[str]) -> list[str]:
        return _through(overlay.__file__, [str(self._scratch), *self._shared], words)

    def variables(self) -> dict[str, str]:
        return _with_python_guard({})

    def changed_files(self) -> list[str]:
        return list(overlay.changed_files(str(self._scratch)))


class CopyView(FileView):
    """The job runs in a copy of the working folder. Landlock, where there is one, refuses writes elsewhere."""

    def __init__(self, scratch: Path, shared: Sequence[Path], folders: Sequence[Path], words: Sequence[str]) -> None:
        self._has_landlock = landlock.is_available()
        self._temporary = scratch / "tmp"
        self._temporary.mkdir()
        self._copy = WorkingCopy(scratch, self._has_landlock)
        self._copy.make([Path.cwd(), *folders], words)
        self.folder = self._copy.place_of(os.getcwd())
        self._writable = [str(path.resolve()) for path in (scratch, *shared, *_system_folders())]
        if self._has_landlock:
            self.advice = f"It ran in a copy of this folder, and could write nowhere else. {WAY_OUT}"
        else:
            self.advice = f"It ran in a copy of this folder. {WAY_OUT}"
            self.limit = (
                "this machine has neither overlays nor Landlock, so the job runs in a copy of this folder. "
                "Elsewhere only what Python writes is guarded"
            )

    def command(self, words: Sequence[str]) -> list[str]:
        return _through(landlock.__file__, self._writable, words) if self._has_landlock else list(words)

    def argument(self, word: str) -> str:
        return self._copy.argument(word)

    def variables(self) -> dict[str, str]:
        variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._temporary))
        variables["PWD"] = str(self.folder)
        return variables | _with_python_guard({"mirror": self._copy.root, "writable": self._writable})

    def changed_files(self) -> list[str]:
        return self._copy.changed_files()


@contextlib.contextmanager
def file_view(
    scratch: Path, allow_writes: bool, words: Sequence[str], folders: Sequence[Path] = (), shared: Sequence[Path] = ()
) -> Iterator[FileView]:
    """Raises Refusal where nothing can guard the files.

    `scratch` is an empty folder, and is removed afterwards. `words` are the job's arguments. `folders` are the job's
    own, beside the working folder. What the job writes in the `shared` folders is kept.
    """
    scratch = scratch.resolve()
    try:
        if allow_writes:
            yield FileView()
        elif (view := OverlayView(scratch / "overlay", shared)).works():
            yield view
        else:
            yield CopyView(scratch, shared, folders, words)
    finally:
        _remove(scratch)


def is_the_users(path: str) -> bool:
    """False for the caches that any run of a framework fills."""
    is_system = any(Path(path).is_relative_to(folder) for folder in _system_folders())
    return not (is_system or "__pycache__" in path)


def _system_folders() -> list[Path]:
    devices = [Path(name) for name in overlay.KERNEL_FOLDERS if os.path.isdir(name)]
    return [*devices, Path.home() / ".cache", *([platformdirs.user_cache_path()] if sys.platform == "linux" else [])]


def _through(script: str, arguments: Sequence[str], words: Sequence[str]) -> list[str]:
    """The script shuts itself in, and then becomes the job."""
    return [sys.executable, "-I", "-S", script, json.dumps(arguments), *words]


def _with_python_guard(settings: dict[str, object]) -> dict[str, str]:
    paths = [os.path.dirname(devcompat_guard.__file__), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), devcompat_guard.SETTINGS: json.dumps(settings)}


def _remove(path: Path) -> None:
    """Also what is read-only, as an overlay's work folder is. It never follows a link: those lead to the real files."""
    with contextlib.suppress(OSError):
        if devcompat_guard.is_link(str(path)):
            path.unlink()
        elif path.is_dir():
            path.chmod(stat.S_IRWXU)
            for entry in list(path.iterdir()):
                _remove(entry)
            path.rmdir()
        else:
            if sys.platform == "win32":
                path.chmod(stat.S_IWRITE)
            path.unlink()
