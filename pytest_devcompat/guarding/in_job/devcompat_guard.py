"""Sends what Python writes outside the copy of the working folder into the mirror too.

Patching functions cannot be complete, so this only adds to the copy and to Landlock: it lets a job go on where Landlock
would refuse it, and guards the usual writers of checkpoints where there is no Landlock. It imports nothing of ours.
"""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import importlib
import importlib.util
import io
import json
import os
import shutil
import sys
from typing import Any, Callable

SETTINGS = "DEVCOMPAT_GUARD"
"""The variable that holds them, as JSON."""
LARGEST_COPY_FOR_A_LINK = 1 << 20
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_MOUNT_POINT_TAG = 0xA0000003
# The guard's own work must not pass through the guard.
_open, _mkdir, _unlink, _symlink, _listdir = io.open, os.mkdir, os.unlink, os.symlink, os.listdir


def is_link(path: str) -> bool:
    """Or a junction, which is how Windows links a folder without a privilege."""
    if os.path.islink(path):
        return True
    return (
        os.name == "nt" and os.path.lexists(path) and getattr(os.lstat(path), "st_reparse_tag", 0) == _MOUNT_POINT_TAG
    )


class Mirror:
    """A folder that has a place for every path. At first it holds only links, which are replaced as needed."""

    def __init__(self, root: str) -> None:
        self.root = root

    def place_of(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.normpath(os.path.join(self.root, drive.strip(":\\"), rest.lstrip(os.sep)))

    def original_of(self, place: str) -> str:
        path = os.path.relpath(place, self.root)
        return path.replace(os.sep, ":" + os.sep, 1) if os.name == "nt" else os.sep + path

    def open_up(self, folder: str) -> None:
        """Makes the folder's place a real folder with a link for each entry, so that an entry can be replaced."""
        place, parent = self.place_of(folder), os.path.dirname(folder)
        if parent != folder:
            self.open_up(parent)
        elif place != self.root:
            with contextlib.suppress(FileExistsError):
                _mkdir(self.root)
        if is_link(place):
            _unlink(place)
        elif os.path.lexists(place) or not os.path.lexists(folder):
            return
        with contextlib.suppress(FileExistsError, PermissionError):
            _mkdir(place)
            for name in _listdir(folder):
                self.link(os.path.join(folder, name), os.path.join(place, name))

    def link(self, path: str, place: str) -> None:
        with contextlib.suppress(OSError):
            _symlink(path, place, os.path.isdir(path))
        if os.path.lexists(place):
            return
        # Windows lets few users make symbolic links.
        with contextlib.suppress(OSError, ImportError):
            if os.path.isdir(path):
                importlib.import_module("_winapi").CreateJunction(path, place)
            elif os.path.getsize(path) <= LARGEST_COPY_FOR_A_LINK:
                _copy_file(path, place)

    def own_copy(self, path: str, keep_content: bool) -> str:
        """The file's place, which is no link to it any more."""
        self.open_up(os.path.dirname(path))
        place = self.place_of(path)
        was_too_large_to_link = os.name == "nt" and os.path.isfile(path) and not os.path.lexists(place)
        if is_link(place):
            _unlink(place)
        elif not was_too_large_to_link:
            return place
        _copy_file(path if keep_content else os.devnull, place)
        return place


class FileGuard:
    def __init__(self, mirror: Mirror, writable: list[str]) -> None:
        self._mirror = mirror
        self._writable = tuple(os.path.normcase(os.path.join(folder, "")) for folder in writable)

    def install(self) -> None:
        builtins.open = io.open = _Unbound(self._open)
        os.open = _Unbound(self._open_descriptor, os.open)
        for name in ("chmod", "truncate", "utime"):
            setattr(os, name, _Unbound(self._change, getattr(os, name)))
        for name in ("stat", "listdir", "scandir", "chdir"):
            setattr(os, name, _Unbound(self._look, getattr(os, name)))
        for name in ("rename", "replace"):
            setattr(os, name, _Unbound(self._move, getattr(os, name)))
        os.mkdir = _Unbound(self._make_folder)
        os.remove = os.unlink = _Unbound(self._remove, os.unlink)
        os.rmdir = _Unbound(self._remove, os.rmdir)
        os.symlink = _Unbound(self._link, os.symlink)
        os.link = _Unbound(self._link, lambda source, link: shutil.copyfile(source, link))
        shutil.rmtree = _Unbound(self._remove, shutil.rmtree)  # type: ignore[assignment]
        # These write from native code.
        sys.meta_path[:0] = [
            _AfterImport("sqlite3.dbapi2", lambda module: self._guard_writer(module, "connect", 0, "database")),
            _AfterImport("torch", lambda module: self._guard_writer(module, "save", 1, "f")),
            _AfterImport("paddle", lambda module: self._guard_paddles_export(module.jit)),
        ]

    def for_writing(self, path: Any, keep_content: bool = True) -> Any:
        real = self._guarded(path)
        if not real or (os.path.exists(real) and not os.path.isfile(real)):
            return path
        return self._mirror.own_copy(real, keep_content)

    def for_reading(self, path: Any) -> Any:
        real = self._guarded(path)
        if not real:
            return path
        place = self._mirror.place_of(real)
        return place if os.path.lexists(place) and not self._guarded(place) else path

    def entry_of(self, path: Any) -> Any:
        """For a call that acts on a link itself, and not on what it leads to."""
        text = os.fsdecode(path)
        folder, name = os.path.split(text.rstrip("/" + os.sep) or text)
        if name in (os.curdir, os.pardir):
            folder, name = os.path.split(os.path.realpath(text))
        entry = os.path.join(os.path.realpath(folder), name)
        if self._is_writable(entry):
            return entry
        self._mirror.open_up(os.path.dirname(entry))
        return self._mirror.place_of(entry)

    def _guarded(self, path: Any) -> str:
        """The real path, if the job must not change what is there."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return ""
        real = os.path.realpath(os.fsdecode(path))
        return "" if self._is_writable(real) else real

    def _is_writable(self, real: str) -> bool:
        is_a_windows_device = real.startswith("\\\\.\\")
        return is_a_windows_device or os.path.normcase(os.path.join(real, "")).startswith(self._writable)

    def _open(self, file: Any, mode: str = "r", *rest: Any, **named: Any) -> Any:
        if not named.get("opener"):
            file = self.for_writing(file, "w" not in mode) if set(mode) & set("wax+") else self.for_reading(file)
        return _open(file, mode, *rest, **named)

    def _open_descriptor(self, function: Any, path: Any, flags: int, *rest: Any, **named: Any) -> Any:
        if named.get("dir_fd") is None:
            path = self.for_writing(path, not flags & os.O_TRUNC) if flags & _WRITING else self.for_reading(path)
        return function(path, flags, *rest, **named)

    def _change(self, function: Any, path: Any, *rest: Any, **named: Any) -> Any:
        path = self.for_writing(path)
        return None if self._guarded(path) else function(path, *rest, **named)

    def _look(self, function: Any, path: Any = ".", *rest: Any, **named: Any) -> Any:
        """What the job has made exists only in the mirror."""
        try:
            return function(path, *rest, **named)
        except FileNotFoundError:
            if named.get("dir_fd") is not None:
                raise
        return function(self.for_reading(path), *rest, **named)

    def _make_folder(self, path: Any, *rest: Any, **named: Any) -> None:
        _mkdir(path if named.get("dir_fd") is not None else self.entry_of(path), *rest, **named)

    def _remove(self, function: Any, path: Any, *rest: Any, **named: Any) -> Any:
        if named.get("dir_fd") is not None:
            return function(path, *rest, **named)
        entry = self.entry_of(path)
        return _unlink(entry) if is_link(entry) else function(entry, *rest, **named)

    def _move(self, function: Any, src: Any, dst: Any, **named: Any) -> Any:
        return function(src, dst, **named) if named else function(self.entry_of(src), self.entry_of(dst))

    def _link(self, function: Any, src: Any, dst: Any, *rest: Any, **named: Any) -> Any:
        return function(src, self.entry_of(dst))

    def _guard_writer(self, module: Any, name: str, position: int, keyword: str) -> None:
        function = getattr(module, name)

        @functools.wraps(function)
        def guarded(*arguments: Any, **named: Any) -> Any:
            given = list(arguments)
            if keyword in named:
                named[keyword] = self._for_native_writing(named[keyword])
            elif len(given) > position:
                given[position] = self._for_native_writing(given[position])
            return function(*given, **named)

        setattr(module, name, guarded)

    def _for_native_writing(self, path: Any) -> Any:
        if path in ("", ":memory:"):
            return path
        if isinstance(path, str) and path.startswith("file:"):  # SQLite's URI
            file, mark, options = path[len("file:") :].partition("?")
            return "file:" + self._for_native_writing(file) + mark + options
        return self.for_writing(path)

    def _guard_paddles_export(self, jit: Any) -> None:
        """It writes several files with one stem."""
        save = jit.save

        def guarded(layer: Any, path: Any, *rest: Any, **named: Any) -> Any:
            stem = self.entry_of(path)
            for ending in (".json", ".pdmodel", ".pdiparams"):
                self.for_writing(os.fspath(stem) + ending, keep_content=False)
            return save(layer, stem, *rest, **named)

        jit.save = guarded


class _AfterImport:
    """A finder of modules that calls a function once one of them has been imported."""

    def __init__(self, name: str, then: Callable[[Any], None]) -> None:
        self._name, self._then = name, then
        self._is_searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def executing(module: Any) -> None:
                execute(module)
                self._then(module)

            spec.loader.exec_module = executing
        return spec


class _Unbound:
    """Like the built-in function that it replaces, it does not become a method when a class holds it."""

    def __init__(self, function: Any, *first: Any) -> None:
        functools.update_wrapper(self, first[0] if first else function, updated=())
        self._function, self._first = function, first

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._function(*self._first, *arguments, **named)


def _copy_file(path: str, place: str) -> None:
    with _open(path, "rb") as source, _open(place, "wb") as target:
        shutil.copyfileobj(source, target)


def _move_anyhow(function: Any, src: Any, dst: Any, **named: Any) -> None:
    """Overlays refuse some moves that the real file system allows: of an old folder, or from one overlay to another."""
    try:
        function(src, dst, **named)
    except OSError as error:
        if error.errno != errno.EXDEV or named:
            raise
        if os.path.isdir(src) and not os.path.islink(src):
            if os.path.isdir(dst):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            shutil.copy2(src, dst, follow_symlinks=False)
            os.unlink(src)


def install() -> None:
    settings = json.loads(os.environ.get(SETTINGS, "{}"))
    for name in ("rename", "replace"):
        setattr(os, name, _Unbound(_move_anyhow, getattr(os, name)))
    if settings:
        FileGuard(Mirror(settings["mirror"]), settings["writable"]).install()
