"""Writes a traced call as code. Only literals and checked names from a needs file find their way into it."""

from __future__ import annotations

import itertools
import keyword
import math
import textwrap
from collections.abc import Iterator
from typing import Any

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.model_check.needs import Need, Tensor
from pytest_devcompat.ops.dtypes import DTYPES, HALVES
from pytest_devcompat.worker.tracing.values import PLAIN_TEXT

LARGEST_CALL = 2**26
"""Elements, in all its tensors."""
_DTYPES = (*DTYPES, "int8", "int16")


class CannotRepeat(Exception):
    """The message says why."""


class CallSource:
    """With `widened`, half precision becomes float32 and mixed precision is off: that is what the CPU runs."""

    def __init__(self, backend: Backend, need: Need, widened: bool) -> None:
        self._backend, self._need, self._widened = backend, need, widened
        self._names = (f"x{number}" for number in itertools.count())
        tensors = [*need.tensors, *need.results]
        if odd := next((tensor.dtype for tensor in tensors if tensor.dtype not in _DTYPES), None):
            raise CannotRepeat(f"no values can be made up in {odd}")
        if sum(math.prod(tensor.tensor) for tensor in tensors) > LARGEST_CALL:
            raise CannotRepeat(f"its tensors have more than {LARGEST_CALL:,} elements; trace a smaller batch")
        self.dtypes = [self._dtype(tensor.dtype) for tensor in need.tensors]
        self.trainable = [place for place, tensor in enumerate(need.tensors) if tensor.trainable and need.backward]
        results = zip(_paths(need.result), need.results, strict=True)
        # The worker takes the first results for those with a gradient.
        paths, self.results = zip(*sorted(results, key=lambda pair: not _has_gradient(pair[1])), strict=True)
        self.differentiated = [tensor for tensor in self.results if _has_gradient(tensor) and self.trainable]
        self.text = self._source(list(paths))

    def _source(self, paths: list[str]) -> str:
        need, backend = self._need, self._backend
        arguments = [*map(self._code, need.args), *self._named(need.kwargs)]
        given = {name: self._code(value) for name, value in need.parameters.items()}
        inputs = [f"x{place}" for place in range(len(need.tensors))]
        frozen = (n for n, t in zip(inputs, need.tensors, strict=True) if "float" in t.dtype and not t.trainable)
        body = [f"{n} = {backend.syntax.detach.format(n)}" for n in frozen if backend.syntax.detach and need.backward]
        setup, after = [f"import {backend.name}" + ".numpy" * (".numpy." in need.api)], []
        if need.init is not None:
            setup.append(f"layer = {need.api}({', '.join(self._named(need.init))})")
        if need.training is not None:
            setup.append(f"given = {{{', '.join(f'{name!r}: {code}' for name, code in given.items())}}}")
            casts = None if self._widened else need.casts
            setup.append(backend.tracing.layer_setup.format(training=need.training, casts=casts))
            trained = (f"{code[1:]}: own[{name!r}]" for name, code in given.items() if int(code[1:]) in self.trainable)
            after.append(f"op.parameters = {{{', '.join(trained)}}}")
        body += ["x0 = x0 * 1" if "float" in need.dtype else ""] * need.in_place
        call = f"result = {self._call(arguments)}"
        if need.amp and backend.tracing.autocast and not self._widened:
            call = f"with {backend.tracing.autocast.format(level=need.amp.level, dtype=need.amp.dtype)}:\n    {call}"
        if backend.tracing.placing:
            call = f"with {backend.tracing.placing}:\n{textwrap.indent(call, '    ')}"
        body += [call, *["result = x0"] * need.in_place, f"return {', '.join(f'result{path}' for path in paths)}"]
        steps = [*setup, _function("op", inputs, body), *after, "return op"]
        return _function("make_op", inputs, steps) + "\n"

    def _call(self, arguments: list[str]) -> str:
        need, name = self._need, self._need.api.rpartition(".")[2]
        if name in ("__getitem__", "__setitem__") and len(arguments) > 1:
            return " = ".join([f"{arguments[0]}[{arguments[1]}]", *arguments[2:]])
        if ".Tensor." in need.api and arguments:
            return f"{arguments[0]}.{name}({', '.join(arguments[1:])})"
        return f"{need.api if need.init is None else 'layer'}({', '.join(arguments)})"

    def _named(self, values: dict[str, Any]) -> list[str]:
        if any(map(keyword.iskeyword, values)):
            raise CannotRepeat("an argument is named like a keyword")
        return [f"{name}={self._code(value)}" for name, value in values.items()]

    def _code(self, value: Any) -> str:
        if isinstance(value, str) and PLAIN_TEXT.fullmatch(value):
            return repr(self._dtype(value))
        if value is None or isinstance(value, int | float):
            return repr(value)
        match value:
            case list(items):
                return f"[{', '.join(map(self._code, items))}]"
            case {"tensor": _}:
                return next(self._names)
            case {"tuple": list(items)}:
                return f"({''.join(f'{self._code(item)}, ' for item in items).strip()})"
            case {"slice": [_, _, _] as parts}:
                return f"slice({', '.join(map(self._code, parts))})"
            case {"ellipsis": _}:
                return "..."
            case {"float": "inf" | "-inf" | "nan" as text}:
                return f"float({text!r})"
            case {"dtype": str(name)} if name in _DTYPES:
                return f"{self._backend.name}.{self._backend.tracing.dtype_names.get(name) or self._dtype(name)}"
        what = value.get("opaque") if isinstance(value, dict) else None
        raise CannotRepeat(f"an argument was not recorded ({what if isinstance(what, str) else 'unreadable'})")

    def _dtype(self, name: str) -> str:
        return "float32" if self._widened and name in HALVES else name


def _has_gradient(tensor: Tensor) -> bool:
    return tensor.trainable and "float" in tensor.dtype


def _paths(described: Any) -> Iterator[str]:
    """The subscripts that lead to each tensor of a result."""
    if isinstance(described, dict) and "tensor" in described:
        yield ""
    elif isinstance(described, dict | list):
        items = described.get("tuple", ()) if isinstance(described, dict) else described
        yield from (f"[{place}]{path}" for place, item in enumerate(items) for path in _paths(item))


def _function(name: str, inputs: list[str], lines: list[str]) -> str:
    return f"def {name}({', '.join(inputs)}):\n" + textwrap.indent("\n".join(filter(None, lines)), "    ")
