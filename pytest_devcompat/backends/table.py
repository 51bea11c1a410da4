"""A short way to write bindings."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

FIRST_ONLY = {"layout": "channels_first"}


class Table:
    """Collects bindings whose source is a template, in which `{name}` stands for an attribute of the case."""

    def __init__(self, modules: Mapping[str, str], suffix: str = "") -> None:
        """`modules` has the full name of each module that the source calls by a short one."""
        self.bindings: list[Binding] = []
        self._modules, self._suffix = modules, suffix
        self._first_call = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, modules))})(\.[\w.]+)")

    def bind(self, op: str, source: str | Callable[[Attributes], str | Code], api: str = "", **rest: Any) -> None:
        """The API is the first that the template calls. Name it where that is another, or the source is a function."""
        first = self._first_call.search(api or str(source))
        assert first, f"the binding of {op} must name its API"
        function = (lambda a: source.format_map(vars(a))) if isinstance(source, str) else source
        self.bindings.append(
            Binding(op, self._modules[first[1]] + first[2], function, **{"suffix": self._suffix, **rest})
        )

    def each(self, **templates: str) -> None:
        for op, template in templates.items():
            self.bind(op, template)

    def alike(self, template: str, ops: str, **renamed: str) -> None:
        """`@` in the template stands for each op's name, or for what the framework calls it."""
        for op, name in ({op: op for op in ops.split()} | renamed).items():
            self.bind(op, template.replace("@", name))
