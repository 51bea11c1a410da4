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
"""The longest wait to find out whether an overlay works. A network file system that is down would block for ever."""
ALLOW_WRITES_HINT = "If the job may change your files, give --allow-writes"


class FileView:
    """The files as they are, for a user who has allowed writes. The subclasses guard them."""

    folder: str | None = None
    """Where the job starts. None means the working folder."""
    limit = ""
    """A warning about what this view cannot guard. It is empty if there is nothing to warn about."""
    advice = ""
    """What to tell the user if the job fails, since the view may be the cause."""

    def command(self, words: Sequence[str]) -> list[str]:
        """The command that runs the given one inside the view."""
        return list(words)

    def argument(self, word: str) -> str:
        """One of the job's arguments, changed if it is a path that has another place in the view."""
        return word

    def variables(self) -> dict[str, str]:
        """The environment variables that the job needs in the view."""
        return {}

    def changed_files(self) -> list[str]:
        """The real paths of the files that the job has written or removed in its view."""
        return []


class OverlayView(FileView):
    """Every file system lies under an overlay, in a mount namespace of the job's own."""

    advice = f"It ran under an overlay, which throws its writes away. {ALLOW_WRITES_HINT}"

    def __init__(self, scratch: Path, shared: Sequence[Path]) -> None:
        self._scratch = scratch
        self._shared = [str(path.resolve()) for path in shared]

    def works(self) -> bool:
        if sys.platform != "linux":
            return False
        dry_run = OverlayView(self._scratch / "dry-run", shared=())
        try:
            finished = subprocess.run(dry_run.command([]), capture_output=True, timeout=OVERLAY_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        return finished.returncode == 0

    def command(self, words: Sequence[str]) -> list[str]:
        return _wrapped(overlay.__file__, [str(self._scratch), *self._shared], words)

    def variables(self) -> dict[str, str]:
        return _python_guard_variables({})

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
            self.advice = f"It ran in a copy of this folder, and could write nowhere else. {ALLOW_WRITES_HINT}"
        else:
            self.advice = f"It ran in a copy of this folder. {ALLOW_WRITES_HINT}"
            self.limit = (
                "this machine has neither overlays nor Landlock, so the job runs in a copy of this folder. "
                "Elsewhere only what Python writes is guarded"
            )

    def command(self, words: Sequence[str]) -> list[str]:
        if self._has_landlock:
            return _wrapped(landlock.__file__, self._writable, words)
        return list(words)

    def argument(self, word: str) -> str:
        return self._copy.argument(word)

    def variables(self) -> dict[str, str]:
        temporary = str(self._temporary)
        variables = {"TMPDIR": temporary, "TEMP": temporary, "TMP": temporary, "PWD": str(self.folder)}
        return variables | _python_guard_variables({"mirror": self._copy.root, "writable": self._writable})

    def changed_files(self) -> list[str]:
        return self._copy.changed_files()


@contextlib.contextmanager
def file_view(
    scratch: Path, allow_writes: bool, words: Sequence[str], folders: Sequence[Path] = (), shared: Sequence[Path] = ()
) -> Iterator[FileView]:
    """Yields the best view that this machine can give. Raises Refusal if nothing can guard the files.

    `scratch` is an empty folder, which is removed afterwards. `words` are the job's arguments. `folders` are copied
    along with the working folder, if a copy is needed. What the job writes in the `shared` folders is kept.
    """
    scratch = scratch.resolve()
    overlay_view = OverlayView(scratch / "overlay", shared)
    try:
        if allow_writes:
            yield FileView()
        elif overlay_view.works():
            yield overlay_view
        else:
            yield CopyView(scratch, shared, folders, words)
    finally:
        _remove(scratch)


def is_the_users(path: str) -> bool:
    """False for the caches that any run of a framework fills."""
    if "__pycache__" in path:
        return False
    return not any(Path(path).is_relative_to(folder) for folder in _system_folders())


def _system_folders() -> list[Path]:
    """Every job needs to write to these: the devices and the caches."""
    folders = [Path(name) for name in overlay.KERNEL_FOLDERS if os.path.isdir(name)]
    folders.append(Path.home() / ".cache")
    if sys.platform == "linux":
        folders.append(platformdirs.user_cache_path())
    return folders


def _wrapped(script: str, folders: Sequence[str], command: Sequence[str]) -> list[str]:
    """The script restricts its own process, and then runs the command in that process.

    `-I -S` keeps the user's settings and `sitecustomize` out of the script.
    """
    return [sys.executable, "-I", "-S", script, json.dumps(folders), *command]


def _python_guard_variables(settings: dict[str, object]) -> dict[str, str]:
    """With these, each Python process of the job imports `in_job/sitecustomize.py` when it starts."""
    python_path = os.path.dirname(devcompat_guard.__file__)
    if os.environ.get("PYTHONPATH"):
        python_path += os.pathsep + os.environ["PYTHONPATH"]
    return {"PYTHONPATH": python_path, devcompat_guard.SETTINGS_VARIABLE: json.dumps(settings)}


def _remove(path: Path) -> None:
    """Removes a tree, even where it is read-only, as an overlay's work folder is.

    It never follows a link, because the links lead to the user's real files.
    """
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
