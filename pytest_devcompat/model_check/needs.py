"""The needs file: the distinct calls of a training script, without weights or data."""

from __future__ import annotations

import hashlib
import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from pytest_devcompat.backends import registry
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.decoding import NotAMatrix, as_utf8
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.privacy import scrubber
from pytest_devcompat.worker.tracing.values import parts_of

FORMAT = 1
LARGEST_FILE = 32 << 20
DEEPEST_VALUE = 12

_Name = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]{0,79}\Z")]
_Path = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_]+(\.[A-Za-z0-9_]+){0,9}\Z")]
_Half = Literal["float16", "bfloat16"]


class Tensor(msgspec.Struct):
    tensor: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(max_length=16)]
    dtype: _Name
    trainable: bool = False
    parameter: bool = False
    values: Literal["any", "positive", "unit"] = "any"
    range: tuple[int, int] = (0, 0)
    apart: list[int] = []
    distinct: bool = False


class Place(msgspec.Struct, frozen=True):
    layer: str = ""
    line: str = ""
    made: str = ""

    def __str__(self) -> str:
        called = f"called at {self.line}" if self.line and self.line != self.made else ""
        lines = ", ".join(filter(None, (self.made and f"made at {self.made}", called)))
        return (
            f"layer {self.layer} ({lines})" if self.layer and lines else self.layer or self.line or "an unknown place"
        )


class Amp(msgspec.Struct, frozen=True):
    level: Literal["O1", "O2"]
    dtype: _Half


class Need(msgspec.Struct, dict=True, omit_defaults=True):
    """One distinct call. `worker/tracing/values.py` makes the descriptions of its arguments."""

    api: _Path
    op: str | None = None
    """In the catalogue."""
    mode: Literal["eager", "graph"] = "eager"
    amp: Amp | None = None
    backward: bool = False
    attributes: dict[str, Any] = {}
    args: list[Any] = []
    kwargs: dict[_Name, Any] = {}
    init: dict[_Name, Any] | None = None
    """For a layer: what it was made with."""
    parameters: dict[_Path, Any] = {}
    training: bool | None = None
    casts: _Half | None = None
    in_place: bool = False
    optimizer: bool = False
    result: Any = None
    count: int = 1
    places: list[Place] = []

    @cached_property
    def id(self) -> str:
        what = [self.api, self.mode, self.amp, self.args, self.kwargs, self.init, self.parameters, self.training]
        return digest([*what, self.casts, self.backward, self.attributes])

    @cached_property
    def tensors(self) -> list[Tensor]:
        return _tensors([self.args, list(self.kwargs.values()), list(self.parameters.values())])

    @cached_property
    def results(self) -> list[Tensor]:
        return _tensors(self.result)

    @cached_property
    def dtype(self) -> str:
        """The one that it computes in."""
        given, made = ([tensor.dtype for tensor in tensors] for tensors in (self.tensors, self.results))
        floats = [dtype for dtype in given + made * (self.op != "to") if "float" in dtype]
        return self.casts or next(
            iter([dtype for dtype in floats if dtype in HALVES] + floats + given + made), "float32"
        )

    @property
    def phases(self) -> tuple[str, ...]:
        return ("forward", "backward") if self.backward else ("forward",)


class Needs(msgspec.Struct):
    needs_format: int
    framework: str
    version: str
    calls: list[Need]
    script: str = ""
    steps: int = 0
    complete: bool = True
    """False if the script made more distinct calls than are kept, or its gradients or first step were not seen."""
    notes: list[str] = []

    def as_text(self) -> str:
        """One line for each call."""
        head = scrubber().hide_in(msgspec.to_builtins(self))
        calls = ",\n".join(msgspec.json.encode(call).decode() for call in head.pop("calls"))
        return f'{json.dumps(head, ensure_ascii=False)[:-1]}, "calls": [\n{calls}\n]}}\n'


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:8]


def read_needs(path: Path) -> Needs:
    """Raises SetupError, with the file's name and what is wrong with it."""
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise ValueError(f"is larger than {LARGEST_FILE >> 20} MB, which is the limit")
        return _checked(as_utf8(content))
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except NotAMatrix:
        cause = "is not text"
    except RecursionError:
        cause = "is nested too deeply"
    except msgspec.ValidationError as error:
        cause = f"is damaged: {error}"
    except msgspec.DecodeError as error:
        cause = "is cut short" if "truncated" in str(error) else f"is not JSON ({error})"
    except ValueError as error:
        cause = str(error)
    raise SetupError(f"the needs file {path} {cause}. `devcompat trace SCRIPT` makes one.")


@lru_cache(maxsize=1)
def needs_in(text: str) -> Needs:
    """From the text of a file that has been checked."""
    return msgspec.json.decode(text, type=Needs)


def _checked(content: bytes) -> Needs:
    if not content.strip():
        raise ValueError("is empty")
    plain = msgspec.json.decode(content)
    if not isinstance(plain, dict) or "needs_format" not in plain:
        raise ValueError("is a matrix" if isinstance(plain, dict) and "cells" in plain else "is another kind of file")
    if plain["needs_format"] != FORMAT:
        raise ValueError(
            f"has format {plain['needs_format']!r}, and this release reads {FORMAT}. Upgrade, or trace anew"
        )
    if _depth(plain) > DEEPEST_VALUE + 3:
        raise RecursionError
    needs = msgspec.convert(plain, Needs)
    needs.framework = needs.framework.strip().lower()
    if needs.framework not in registry.NAMES:
        raise ValueError(f"is for {needs.framework!r}, which is none of {', '.join(registry.NAMES)}")
    if not needs.calls:
        raise ValueError("lists no call")
    for number, need in enumerate(needs.calls, 1):
        try:
            if any(tensor.range[0] > tensor.range[1] for tensor in (*need.tensors, *need.results)):
                raise msgspec.ValidationError("a range ends before it starts")
        except msgspec.ValidationError as error:
            raise ValueError(f"is damaged: in a tensor of call {number}, {error}") from None
    return needs


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, parts), default=0)


def _tensors(described: Any) -> list[Tensor]:
    return [msgspec.convert(part, Tensor) for part in parts_of(described, "tensor")]
