"""Patches Python's file functions in the job, so that a write outside the copied folders goes to the mirror.

Patching cannot catch every write, so this only adds to the copy and to Landlock. With Landlock, it lets a job go on
where its write would be refused. Without Landlock, it guards the usual ways to write a checkpoint.

The job's Python may not have this package, so this one file holds all that the job needs.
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

SETTINGS_VARIABLE = "DEVCOMPAT_GUARD"
"""It holds JSON with the keys `mirror` and `writable`. Under an overlay, which needs no mirror, it holds `{}`."""
LARGEST_COPY_FOR_A_LINK = 1 << 20

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_WRITING_MODES = frozenset("wax+")
_JUNCTION_TAG = 0xA0000003
_WINDOWS_DEVICE_PREFIX = "\\\\.\\"
_PADDLE_EXPORT_SUFFIXES = (".json", ".pdmodel", ".pdiparams")

# The guard's own work must not pass through the guard, so it keeps the functions as they were.
_real_open = io.open
_real_mkdir = os.mkdir
_real_unlink = os.unlink
_real_symlink = os.symlink
_real_listdir = os.listdir


def is_link(path: str) -> bool:
    """A junction counts too. That is how Windows links a folder without a privilege."""
    if os.path.islink(path):
        return True
    if os.name != "nt" or not os.path.lexists(path):
        return False
    return getattr(os.lstat(path), "st_reparse_tag", 0) == _JUNCTION_TAG


class Mirror:
    """A folder in which every real path has a *place*: that of `/home/me/a.txt` is `ROOT/home/me/a.txt`.

    At first a place is reached through a link to the real file system. Before a file is written, the links on the way
    to it are replaced with folders, and the file with a copy.
    """

    def __init__(self, root: str) -> None:
        self.root = root

    def place_of(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.normpath(os.path.join(self.root, drive.strip(":\\"), rest.lstrip(os.sep)))

    def original_of(self, place: str) -> str:
        path = os.path.relpath(place, self.root)
        if os.name == "nt":
            # The first folder is the letter of the drive.
            return path.replace(os.sep, ":" + os.sep, 1)
        return os.sep + path

    def expand(self, folder: str) -> None:
        """Makes the folder's place a real folder with a link for each entry, so that one entry can be replaced."""
        place = self.place_of(folder)
        parent = os.path.dirname(folder)
        if parent != folder:
            self.expand(parent)
        elif place != self.root:
            # On Windows each drive has a folder inside the root.
            with contextlib.suppress(FileExistsError):
                _real_mkdir(self.root)

        if is_link(place):
            _real_unlink(place)
        elif os.path.lexists(place) or not os.path.lexists(folder):
            # It has been expanded already, or there is no such folder.
            return
        with contextlib.suppress(FileExistsError, PermissionError):
            _real_mkdir(place)
            for name in _real_listdir(folder):
                self.link(os.path.join(folder, name), os.path.join(place, name))

    def link(self, path: str, place: str) -> None:
        with contextlib.suppress(OSError):
            _real_symlink(path, place, target_is_directory=os.path.isdir(path))
        if os.path.lexists(place):
            return
        # Windows lets few users make symbolic links. A folder then gets a junction, and a small file a copy.
        with contextlib.suppress(OSError, ImportError):
            if os.path.isdir(path):
                importlib.import_module("_winapi").CreateJunction(path, place)
            elif os.path.getsize(path) <= LARGEST_COPY_FOR_A_LINK:
                _copy_file(path, place)

    def writable_place(self, path: str, keep_content: bool) -> str:
        """Returns the file's place, after making sure that a write there cannot reach the real file."""
        self.expand(os.path.dirname(path))
        place = self.place_of(path)
        was_too_large_to_link = os.name == "nt" and os.path.isfile(path) and not os.path.lexists(place)
        if is_link(place):
            _real_unlink(place)
        elif not was_too_large_to_link:
            # The file is new, or has been copied already.
            return place
        _copy_file(path if keep_content else os.devnull, place)
        return place


class Redirector:
    """Decides which path a call should really use. The job may change the `writable` folders, and nothing else."""

    def __init__(self, mirror: Mirror, writable: list[str]) -> None:
        self._mirror = mirror
        self._writable = tuple(_as_prefix(folder) for folder in writable)

    def for_writing(self, path: Any, keep_content: bool = True) -> Any:
        real_path = self.guarded_path(path)
        if real_path is None:
            return path
        if os.path.exists(real_path) and not os.path.isfile(real_path):
            # A folder, a pipe or a device has no content to copy.
            return path
        return self._mirror.writable_place(real_path, keep_content)

    def for_reading(self, path: Any) -> Any:
        """The job's own version of the file if it has one, and else the real file."""
        real_path = self.guarded_path(path)
        if real_path is None:
            return path
        place = self._mirror.place_of(real_path)
        # A place that is still a link leads out of the mirror again, to a guarded path.
        if os.path.lexists(place) and self.guarded_path(place) is None:
            return place
        return path

    def for_entry(self, path: Any) -> str:
        """For a call that makes, moves or removes an entry of a folder. If the entry is a link, it is not followed."""
        text = os.fsdecode(path)
        without_last_slash = text.rstrip("/" + os.sep) or text
        folder, name = os.path.split(without_last_slash)
        if name in (os.curdir, os.pardir):
            folder, name = os.path.split(os.path.realpath(text))
        entry = os.path.join(os.path.realpath(folder), name)
        if self._is_writable(entry):
            return entry
        self._mirror.expand(os.path.dirname(entry))
        return self._mirror.place_of(entry)

    def guarded_path(self, path: Any) -> str | None:
        """The real path if the job must not change it. It is None otherwise, and for a descriptor or an open file."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        real_path = os.path.realpath(os.fsdecode(path))
        return None if self._is_writable(real_path) else real_path

    def _is_writable(self, real_path: str) -> bool:
        return real_path.startswith(_WINDOWS_DEVICE_PREFIX) or _as_prefix(real_path).startswith(self._writable)


class FileGuard:
    """The replacements for Python's file functions. A parameter named `original` is the function that was replaced.

    A call with `dir_fd` is passed on unchanged. Its path is relative to a folder that was opened through the guard.
    """

    def __init__(self, redirector: Redirector) -> None:
        self._redirect = redirector

    def install(self) -> None:
        builtins.open = io.open = _Replacement(self._open, _real_open)
        _replace(os, ["open"], self._open_descriptor)
        _replace(os, ["chmod", "truncate", "utime"], self._change)
        _replace(os, ["stat", "listdir", "scandir", "chdir"], self._look_up)
        _replace(os, ["rename", "replace"], self._move)
        _replace(os, ["mkdir"], self._make_folder)
        _replace(os, ["remove", "unlink", "rmdir"], self._remove)
        _replace(os, ["symlink"], self._make_symbolic_link)
        _replace(os, ["link"], self._make_hard_link)
        _replace(shutil, ["rmtree"], self._remove)
        # These modules write from native code, which does not call the functions above.
        sys.meta_path[:0] = [
            _AfterImport("sqlite3.dbapi2", lambda module: self._guard_native_writer(module, "connect", 0, "database")),
            _AfterImport("torch", lambda module: self._guard_native_writer(module, "save", 1, "f")),
            _AfterImport("paddle", lambda module: self._guard_paddle_export(module.jit)),
        ]

    def _open(self, original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener"):
            # The opener calls os.open, which is guarded.
            return original(file, mode, *args, **kwargs)
        if _WRITING_MODES.intersection(mode):
            file = self._redirect.for_writing(file, keep_content="w" not in mode)
        else:
            file = self._redirect.for_reading(file)
        return original(file, mode, *args, **kwargs)

    def _open_descriptor(self, original: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if _has_dir_fd(kwargs):
            return original(path, flags, *args, **kwargs)
        if flags & _WRITING_FLAGS:
            path = self._redirect.for_writing(path, keep_content=not flags & os.O_TRUNC)
        else:
            path = self._redirect.for_reading(path)
        return original(path, flags, *args, **kwargs)

    def _change(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        path = self._redirect.for_writing(path)
        # A guarded folder has no copy that could be changed, so for one the call does nothing.
        if self._redirect.guarded_path(path) is None:
            original(path, *args, **kwargs)

    def _look_up(self, original: Any, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
        """What the job has made exists only in the mirror, so that is tried second."""
        try:
            return original(path, *args, **kwargs)
        except FileNotFoundError:
            if _has_dir_fd(kwargs):
                raise
        return original(self._redirect.for_reading(path), *args, **kwargs)

    def _make_folder(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        if not _has_dir_fd(kwargs):
            path = self._redirect.for_entry(path)
        original(path, *args, **kwargs)

    def _remove(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        if _has_dir_fd(kwargs):
            original(path, *args, **kwargs)
            return
        entry = self._redirect.for_entry(path)
        if is_link(entry):
            # In the mirror a link stands for the whole file or folder.
            _real_unlink(entry)
        else:
            original(entry, *args, **kwargs)

    def _move(self, original: Any, src: Any, dst: Any, **dir_fds: Any) -> None:
        if dir_fds:
            original(src, dst, **dir_fds)
        else:
            original(self._redirect.for_entry(src), self._redirect.for_entry(dst))

    def _make_symbolic_link(self, original: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        original(src, self._redirect.for_entry(dst))

    def _make_hard_link(self, original: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        """It makes a copy, because a write through a hard link would change the real file."""
        shutil.copyfile(src, self._redirect.for_entry(dst))

    def _guard_native_writer(self, module: Any, name: str, position: int, keyword: str) -> None:
        """Patches a function that takes the path to write at this position, or by this keyword."""
        original = getattr(module, name)

        @functools.wraps(original)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            arguments = list(args)
            if keyword in kwargs:
                kwargs[keyword] = self._for_native_writing(kwargs[keyword])
            elif len(arguments) > position:
                arguments[position] = self._for_native_writing(arguments[position])
            return original(*arguments, **kwargs)

        setattr(module, name, guarded)

    def _for_native_writing(self, path: Any) -> Any:
        """SQLite also takes names that mean no file, and URIs such as `file:runs.db?mode=rw`."""
        if path in ("", ":memory:"):
            return path
        if isinstance(path, str) and path.startswith("file:"):
            file, question_mark, options = path[len("file:") :].partition("?")
            return "file:" + self._for_native_writing(file) + question_mark + options
        return self._redirect.for_writing(path)

    def _guard_paddle_export(self, jit: Any) -> None:
        """`paddle.jit.save` takes a stem, and writes several files whose names start with it."""
        original = jit.save

        def guarded(layer: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            stem = self._redirect.for_entry(path)
            for suffix in _PADDLE_EXPORT_SUFFIXES:
                # This replaces the link to an earlier export, through which the real file would be written.
                self._redirect.for_writing(stem + suffix, keep_content=False)
            return original(layer, stem, *args, **kwargs)

        jit.save = guarded


class _AfterImport:
    """An import hook that calls a function with a module, as soon as that module has been imported."""

    def __init__(self, module_name: str, callback: Callable[[Any], None]) -> None:
        self._module_name = module_name
        self._callback = callback
        self._is_searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self._module_name or self._is_searching:
            return None
        # The search asks every hook, this one too.
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            original = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                original(module)
                self._callback(module)

            spec.loader.exec_module = exec_module
        return spec


class _Replacement:
    """Stands in for the function `original`, and calls `handler` with that function and the arguments.

    A plain function would not do. Older versions of pathlib keep `os.stat` and others in a class. A plain function
    becomes a method there, while a built-in function and this object do not.
    """

    def __init__(self, handler: Any, original: Any) -> None:
        functools.update_wrapper(self, original, updated=())
        self._handler = handler
        self._original = original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._handler(self._original, *args, **kwargs)


def _replace(module: Any, names: list[str], handler: Any) -> None:
    for name in names:
        setattr(module, name, _Replacement(handler, getattr(module, name)))


def _has_dir_fd(kwargs: dict[str, Any]) -> bool:
    return kwargs.get("dir_fd") is not None


def _as_prefix(path: str) -> str:
    """The path ends in a separator, so that `/data` is no prefix of `/database`."""
    return os.path.normcase(os.path.join(path, ""))


def _copy_file(path: str, place: str) -> None:
    with _real_open(path, "rb") as source, _real_open(place, "wb") as target:
        shutil.copyfileobj(source, target)


def _move_or_copy(original: Any, src: Any, dst: Any, **dir_fds: Any) -> None:
    """An overlay refuses some moves that the real file system allows: of an old folder, or to another overlay."""
    try:
        original(src, dst, **dir_fds)
    except OSError as error:
        if error.errno != errno.EXDEV or dir_fds:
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
    _replace(os, ["rename", "replace"], _move_or_copy)
    settings = json.loads(os.environ.get(SETTINGS_VARIABLE, "{}"))
    if settings:
        redirector = Redirector(Mirror(settings["mirror"]), settings["writable"])
        FileGuard(redirector).install()
