"""Tells in which layer, and on which line, a call is made."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from typing import Any

_WORKER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_MADE = "_devcompat_made"


class Places(threading.local):
    def __init__(self, framework: Any, script_folder: str) -> None:
        self._framework, self._script_folder = framework, os.path.join(script_folder, "")
        self._ours = _WORKER, os.path.dirname(framework.__file__), os.path.dirname(contextlib.__file__) + "/contextlib"
        self._layers: list[Any] = []
        self._names: dict[int, tuple[str, Any]] = {}
        """The layer is kept, so that no other gets its id."""
        self._shown: dict[str, str] = {}

    def watch_layers(self) -> None:
        base = self._framework.LAYER
        make, call = base.__init__, base.__call__

        @functools.wraps(make)
        def making(layer: Any, *arguments: Any, **named: Any) -> None:
            make(layer, *arguments, **named)
            vars(layer)[_MADE] = self.line(making=layer)

        @functools.wraps(call)
        def calling(layer: Any, *arguments: Any, **named: Any) -> Any:
            if id(layer) not in self._names:
                self._name(layer)
            self._layers.append(layer)
            try:
                return call(layer, *arguments, **named)
            finally:
                self._layers.pop()

        base.__init__, base.__call__ = making, calling

    def here(self) -> tuple[str, str, str]:
        """The layer, the line that calls, and the line that made the layer."""
        if not self._layers:
            return "", self.line(), ""
        layer = self._layers[-1]
        made = vars(layer).get(_MADE, "")
        return self._names[id(layer)][0], self.line() or made, made

    def line(self, making: Any = None) -> str:
        """The nearest one that is not the framework's own machinery, nor the constructor of `making`."""
        frame: Any = sys._getframe(1)
        while frame:
            file = self._file(frame.f_code.co_filename)
            in_constructor = making is not None and frame.f_code.co_name == "__init__"
            if file and not (in_constructor and frame.f_locals.get("self") is making):
                return f"{file}:{frame.f_lineno}"
            frame = frame.f_back
        return ""

    def _name(self, root: Any) -> None:
        outer = self._names[id(self._layers[-1])][0] + "." if self._layers else ""
        for name, layer in self._framework.named_layers(root):
            name = self._framework.WRAPPER_NAMES.sub("", name)
            self._names.setdefault(id(layer), (outer + (name or type(layer).__name__), layer))

    def _file(self, path: str) -> str:
        """Without the folders that lie outside the project or the package."""
        if path not in self._shown:
            whole = os.path.abspath(path)
            is_inner = whole.startswith(self._framework.FOLDER) and f"{os.sep}models{os.sep}" not in whole
            if is_inner or whole.startswith(self._ours) or path.startswith("<") or whole.endswith("runpy.py"):
                shown = ""
            elif "site-packages" in whole:
                shown = whole.rpartition("site-packages" + os.sep)[2]
            else:
                roots = sorted((os.path.join(os.path.abspath(entry), "") for entry in sys.path), key=len, reverse=True)
                root = next((r for r in (self._script_folder, *roots) if whole.startswith(r)), None)
                shown = whole[len(root) :] if root else os.path.basename(whole)
            self._shown[path] = shown.replace(os.sep, "/")
        return self._shown[path]
