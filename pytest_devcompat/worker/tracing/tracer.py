"""Wraps a framework's public functions and layers, and records each distinct call of the outermost."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import threading
from typing import Any, Callable, Iterator

from pytest_devcompat.worker.tracing.places import Places
from pytest_devcompat.worker.tracing.values import Describer, parts_of

MOST_CALLS, MOST_PLACES = 5000, 50

_INIT = "_devcompat_init"
_STARTING_VALUES = re.compile(r".*_(attr|init)|name")
_TAKES_SIZES = re.compile(
    r"reshape|view|expand|broadcast_?to|tile|interpolate|upsample|resize|slice|pad|adaptive|split"
)
_MAKES = re.compile(r"(zeros|ones|full|arange|linspace|eye|rand.*|uniform|normal)$")
_IN_PLACE = re.compile(r"(?<!_)_$|__setitem__|__i(add|sub|mul|truediv)__")


class _State(threading.local):
    inside = False
    """A recorded call is under way, or something that is no part of the model."""
    graph = False
    amp: dict[str, str] | None = None


class Tracer:
    def __init__(self, framework: Any, script_folder: str, after_step: Callable[[], None]) -> None:
        self.framework, self._after_step = framework, after_step
        self._describe, self._places = Describer(framework).describe, Places(framework, script_folder)
        self.calls: dict[str, dict[str, Any]] = {}
        self.notes: dict[str, None] = {}
        self.state, self.steps = _State(), 0
        self.all_graph = self.overflowed = False
        self._stepping: Any = None

    def install(self) -> None:
        self._places.watch_layers()
        wrappers = {}
        # One that has a hook for all its calls hands them to `call` by itself.
        for api, owner, name in [] if getattr(self.framework, "HAS_HOOK", False) else list(self.framework.functions()):
            function = getattr(owner, name)
            if isinstance(owner, type):
                setattr(owner, name, self.recording(api, function))
            elif id(function) not in wrappers:
                wrappers[id(function)] = self.recording(api, function)
        self.replace_everywhere(wrappers)
        for api, cls, method in list(self.framework.classes()):
            self._record_instances(api, cls, method)
        self.framework.install(self)

    def replace_everywhere(self, by_id: dict[int, Any]) -> None:
        """The framework's own modules have imported its functions by name."""
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == self.framework.NAME:
                names = getattr(module, "__dict__", {})
                names.update({key: by_id[id(value)] for key, value in names.items() if id(value) in by_id})

    @contextlib.contextmanager
    def setting(self, **values: Any) -> Iterator[None]:
        before = {name: getattr(self.state, name) for name in values}
        vars(self.state).update(values)
        try:
            yield
        finally:
            vars(self.state).update(before)

    def under(self, function: Any, **values: Any) -> Any:
        """The function, with these fields of the state set while it runs."""

        @functools.wraps(function)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            with self.setting(**values):
                return function(*arguments, **named)

        return wrapper

    def recording(self, api: str, function: Any) -> Any:
        @functools.wraps(function)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            if self.state.inside:
                return function(*arguments, **named)
            return self.call(api, function, None, arguments, named)

        return wrapper

    def call(self, api: str, function: Any, instance: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """`instance` is the layer whose bound method `function` is."""
        if any(callable(value) and not self._is_value(value) for value in (*arguments, *named.values())):
            return function(*arguments, **named)  # what it does with that function is recorded in its place
        with self.setting(inside=True):
            call = self._outline(api, instance, arguments, named, with_range=False)
            key = repr(call)
            if key not in self.calls:
                call = self._outline(api, instance, arguments, named, with_range=True)
            result = function(*arguments, **named)
            self.framework.pass_on_trainability(result, any(t["trainable"] for t in parts_of(call, "tensor")))
            if key not in self.calls:
                call["in_place"] = bool(arguments and _IN_PLACE.search(api))
                call["result"] = self._describe(arguments[0] if call["in_place"] else result)
                if not any(True for _ in parts_of(call["result"], "tensor")):
                    return result
                call["attributes"] = {**self._attributes(function, call), **call["attributes"]}
            self._count(key, call)
        return result

    def step(self, api: str, optimizer: Any, attributes: dict[str, Any], parameter: Any, run: Callable[[], Any]) -> Any:
        """An optimizer's step. It counts as one of the script's if that optimizer was the first to step."""
        if self.state.inside:
            return run()
        with self.setting(inside=True):
            described = {name: self._describe(value) for name, value in attributes.items()}
            call = {"api": api, "mode": self._mode(), "optimizer": True, "attributes": described}
            call["args"] = [{"tensor": [], "dtype": self.framework.dtype_of(parameter)}]
            self._count(repr(call), call)
            result = run()
        self._stepping = optimizer if self._stepping is None else self._stepping
        if self._stepping is optimizer:
            self.steps += 1
            self._after_step()
        return result

    def _is_value(self, value: Any) -> bool:
        return self.framework.is_tensor(value) or bool(self.framework.dtype_name(value))

    def _mode(self) -> str:
        return "graph" if self.state.graph or (self.all_graph and self._places.here()[0]) else "eager"

    def _outline(self, api: str, instance: Any, arguments: Any, named: Any, with_range: bool) -> dict[str, Any]:
        last_name = api.rpartition(".")[2].lower()
        first_size = 0 if _MAKES.match(last_name) else 1 if _TAKES_SIZES.search(last_name) else len(arguments) + 1
        call = {
            "api": api,
            "mode": self._mode(),
            "amp": self.state.amp,
            "args": [self._describe(v, with_range, place >= first_size) for place, v in enumerate(arguments)],
            "kwargs": {
                name: self._describe(value, with_range, first_size < 2 and name not in ("x", "input"))
                for name, value in named.items()
                if name != "name"
            },
            "attributes": {},
        }
        if instance is not None:
            call["init"], call["attributes"] = vars(instance)[_INIT]
            call.update(self.framework.state_of(instance))
            parameters = self.framework.named_parameters(instance)
            call["parameters"] = {name: self._describe(value, with_range) for name, value in parameters}
        return call

    def _attributes(self, function: Any, call: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name, defaults too."""
        try:
            signature = inspect.signature(function)
            given = signature.bind(*call["args"], **call["kwargs"]).arguments
        except (TypeError, ValueError):  # a native function has no signature
            return dict(call["kwargs"])
        attributes = dict(call["kwargs"])
        for name, parameter in signature.parameters.items():
            if name != "name" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                attributes[name] = given[name] if name in given else self._describe(parameter.default)
        return attributes

    def _count(self, key: str, call: dict[str, Any]) -> None:
        if key not in self.calls and len(self.calls) >= MOST_CALLS:
            self.overflowed = True
            return
        call = self.calls.setdefault(key, {**call, "count": 0, "places": []})
        call["count"] += 1
        place = dict(zip(("layer", "line", "made"), self._places.here()))
        if place not in call["places"] and len(call["places"]) < MOST_PLACES:
            call["places"].append(place)

    def _record_instances(self, api: str, cls: Any, method: str) -> None:
        """As made and then called. One that was made with something that cannot be written down is looked into."""
        make, run = cls.__init__, getattr(cls, method)

        @functools.wraps(make)
        def making(instance: Any, *arguments: Any, **named: Any) -> None:
            with self.setting(inside=True):
                make(instance, *arguments, **named)
                vars(instance)[_INIT] = self._made_with(make, arguments, named)
                vars(instance)[_INIT + "_api"] = api

        @functools.wraps(run)
        def running(instance: Any, *arguments: Any, **named: Any) -> Any:
            own = vars(instance)
            if self.state.inside or not own.get(_INIT) or own[_INIT + "_api"] != api:
                return run(instance, *arguments, **named)
            return self.call(api, run.__get__(instance), instance, arguments, named)

        cls.__init__ = making
        setattr(cls, method, running)

    def _made_with(self, make: Any, arguments: Any, named: dict[str, Any]) -> tuple[Any, Any] | None:
        """The arguments that were given, and those with the defaults."""
        try:
            signature = inspect.signature(make)
            given = dict(list(signature.bind(None, *arguments, **named).arguments.items())[1:])
        except (TypeError, ValueError):
            return None
        given.update(given.pop("kwargs", {}))
        # Of how a parameter starts, only False matters: there is then no such parameter.
        init = {n: self._describe(v) for n, v in given.items() if v is False or not _STARTING_VALUES.fullmatch(n)}
        if "args" in init or any(True for kind in ("opaque", "tensor") for _ in parts_of(list(init.values()), kind)):
            return None
        defaults = {n: p.default for n, p in signature.parameters.items() if p.default is not p.empty}
        return init, {
            **{n: self._describe(v) for n, v in defaults.items() if not _STARTING_VALUES.fullmatch(n)},
            **init,
        }
