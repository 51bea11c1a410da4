"""Keeps a traced script from changing files that were there before it: it gets copies to change."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import os
import shutil
import tempfile
from typing import Any, Callable

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND
_real_open = io.open


class FileGuard:
    def __init__(self, scratch: str) -> None:
        self._scratch = os.path.join(os.path.realpath(scratch), "")
        self._copies: dict[str, str] = {}
        self._kept_links: dict[str, None] = {}
        self.created: dict[str, None] = {}

    @property
    def spared(self) -> list[str]:
        return [*self._copies, *self._kept_links]

    def install(self) -> None:
        builtins.open = io.open = self._opening(io.open, lambda mode="r", *_, **__: set(mode) & set("wax+"))
        os.open = self._opening(os.open, lambda flags, *_, **__: flags & (_WRITING | os.O_CREAT))
        os.chmod, os.truncate = self._changing(os.chmod), self._changing(os.truncate)
        os.remove = os.unlink = self._removing(os.unlink)
        os.symlink = self._linking(os.symlink)
        os.rename, os.replace = self._moving(os.rename), self._moving(os.replace)
        shutil.rmtree = self._remove_tree  # type: ignore[assignment]

    def stand_in(self, path: Any, writing: bool = True, keep_content: bool = True) -> Any:
        """The path that the script gets in the place of this one."""
        if isinstance(path, int):
            return path
        whole = os.path.realpath(os.fsdecode(path))
        if writing and not (whole in self._copies or whole in self.created or self._is_no_users(whole)):
            if os.path.isfile(whole):
                copy = self._copies[whole] = os.path.join(tempfile.mkdtemp(dir=self._scratch), os.path.basename(whole))
                with _real_open(copy, "wb") as target, _real_open(whole, "rb") as source:
                    shutil.copyfileobj(source if keep_content else io.BytesIO(), target)
            elif not os.path.exists(whole):
                self.created[whole] = None
        return self._copies.get(whole, path)

    def stand_in_stem(self, stem: Any) -> Any:
        """For native code that writes several files with one stem."""
        folder, name = os.path.split(os.path.realpath(os.fsdecode(stem)))
        there = [os.path.join(folder, f) for f in (os.listdir(folder) if os.path.isdir(folder) else ())]
        taken = [path for path in there if os.path.basename(path).startswith(name + ".") and path not in self.created]
        if not taken or self._is_no_users(folder):
            return stem
        elsewhere = tempfile.mkdtemp(dir=self._scratch)
        self._copies.update((path, os.path.join(elsewhere, os.path.basename(path))) for path in taken)
        return os.path.join(elsewhere, name)

    def _is_no_users(self, path: str) -> bool:
        return path.startswith((self._scratch, "/dev/", "/proc/", "/sys/")) or "__pycache__" in path

    def _opening(self, function: Any, writes: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def opening(*arguments: Any, **named: Any) -> Any:
            path, *rest = arguments or [named.pop("file" if "file" in named else "path")]
            if named.get("dir_fd") is None:
                mode = named.get("mode", rest[0] if rest else "")
                path = self.stand_in(path, bool(writes(*rest, **named)), "w" not in str(mode))
            return function(path, *rest, **named)

        return _Unbound(opening)

    def _changing(self, function: Any) -> Any:
        return _Unbound(lambda path, *rest, **named: function(self.stand_in(path), *rest, **named))

    def _removing(self, function: Any) -> Any:
        def removing(path: Any, **named: Any) -> None:
            if named.get("dir_fd") is None and self._keeps_link(path):
                return
            if named.get("dir_fd") is not None or os.path.islink(path):
                return function(path, **named)
            if not os.path.exists(path):
                raise FileNotFoundError(2, "No such file or directory", path)
            stand_in = self.stand_in(path, keep_content=False)
            if stand_in is path:
                return function(path, **named)
            with contextlib.suppress(FileNotFoundError):
                function(stand_in)

        return _Unbound(removing)

    def _keeps_link(self, path: Any) -> bool:
        """Such as `latest`, which points at the newest checkpoint."""
        whole = os.path.abspath(os.fsdecode(path))
        if os.path.islink(whole) and whole not in self.created and not self._is_no_users(whole):
            self._kept_links[whole] = None
        return whole in self._kept_links

    def _linking(self, function: Any) -> Any:
        def linking(src: Any, dst: Any, *rest: Any, **named: Any) -> None:
            whole = os.path.abspath(os.fsdecode(dst))
            if whole not in self._kept_links:
                function(src, dst, *rest, **named)
                self.created[whole] = None

        return _Unbound(linking)

    def _moving(self, function: Any) -> Any:
        def moving(source: Any, target: Any, **named: Any) -> None:
            if self._keeps_link(target) or self._keeps_link(source):
                return os.unlink(source)
            if os.path.islink(source) and not os.path.lexists(target):
                self.created[os.path.abspath(target)] = None
                return function(source, target, **named)
            if os.path.isdir(source) and any(path not in self.created for path in _files_in(source)):
                shutil.copytree(source, target)  # the earlier files stay where they are
                return
            if os.path.isdir(source):
                function(source, target, **named)
                self.created.update(dict.fromkeys(_files_in(target)))
                return
            real_source, real_target = self.stand_in(source), self.stand_in(target, keep_content=False)
            if real_source is source and real_target is target:
                return function(source, target, **named)
            with _real_open(real_source, "rb") as old, _real_open(real_target, "wb") as new:
                shutil.copyfileobj(old, new)  # the copies may lie on another file system
            os.unlink(source)

        return _Unbound(moving)

    def _remove_tree(self, folder: Any, *_: Any, **__: Any) -> None:
        for path in _files_in(folder):
            os.unlink(path)
        for parent, _folders, _files in os.walk(folder, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(parent)


class _Unbound:
    """Like the built-in function that it replaces, it does not become a method when a class holds it."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._function(*arguments, **named)


def _files_in(folder: Any) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(os.path.realpath(folder)) for name in names]
