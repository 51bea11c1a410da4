"""Turns the bytes of a matrix into checked records. What an earlier or another writer left out gets a default."""

from __future__ import annotations

import contextlib
import gc
import json
import re
import typing
from collections.abc import Iterator
from sys import intern
from types import UnionType
from typing import Any, Literal, TypedDict, cast

import msgspec

from pytest_devcompat.matrix.records import FORMAT, Cell, Finding, Matrix, Target, key_of
from pytest_devcompat.matrix.verdicts import FINDING_VERDICTS, VERDICTS
from pytest_devcompat.privacy import scrubber

_KEY = ("target", "op", "variant", "dtype", "mode", "phase")
_REPEATED_TEXTS = (*_KEY, "api")
_EMPTY: list[Any] = []
_RANK = {verdict: rank for rank, verdict in enumerate(VERDICTS)}


class NotAMatrix(Exception):
    """The message says why, as the end of a sentence about the file."""


class _Kind(msgspec.Struct):
    format: Any = None
    cells: msgspec.Raw = msgspec.Raw()


def _lenient(record: type, required: tuple[str, ...], **types: Any) -> Any:
    """The record's type with only these fields required, and some of them narrowed."""
    fields = {**typing.get_type_hints(record), **types}
    make: Any = TypedDict
    base = make("Required", {name: fields.pop(name) for name in required})
    return type(base)(record.__name__, (base,), {"__annotations__": fields}, total=False) if fields else base


def _defaults(record: Any) -> dict[str, Any]:
    """The empty value of each required field's type."""
    hints = typing.get_type_hints(record).items()
    kinds = {name: typing.get_origin(hint) or hint for name, hint in hints if name in record.__required_keys__}
    return {name: None if kind in (UnionType, typing.Union) else kind() for name, kind in kinds.items()}


_one_of: Any = Literal
_list: Any = list
_FINDING = _lenient(Finding, ("verdict",), verdict=_one_of[FINDING_VERDICTS], repro=str | None, case=msgspec.Raw)
_CELL = _lenient(Cell, (*_KEY, "verdict"), verdict=_one_of[VERDICTS], findings=_list[_FINDING], case_sets=msgspec.Raw)
_TARGET = _lenient(Target, ("framework", "version", "device"))
_HEAD = _lenient(Matrix, ("targets", "cells"), targets=dict[str, _TARGET], cells=list[msgspec.Raw])  # type: ignore[valid-type]
_CELL_DEFAULTS, _FINDING_DEFAULTS = _defaults(Cell), {**_defaults(Finding), "cases": 1}
_CELL_FIELDS, _FINDING_FIELDS = _CELL_DEFAULTS.keys(), _FINDING_DEFAULTS.keys()


def decode(content: bytes) -> Matrix:
    """The cells share their equal parts, so a list or mapping in one is replaced, never changed in place."""
    try:
        with without_garbage_collection():
            return _decode(as_utf8(content))
    except RecursionError:
        raise NotAMatrix("is not a matrix: it is nested too deeply") from None


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """It would walk the growing heap again and again, and records have no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def as_utf8(content: bytes) -> bytes:
    if content.isascii() and b"\0" not in content[:4]:
        return content
    for encoding in (json.detect_encoding(content), "gb18030"):
        with contextlib.suppress(UnicodeDecodeError):
            return content.decode(encoding).lstrip("\ufeff").encode()
    cut = json.detect_encoding(content).startswith("utf-16") or content.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
    raise NotAMatrix("is cut short, or is in an unknown encoding" if cut else "is not a matrix: it is not text")


def _decode(content: bytes) -> Matrix:
    if not (start := re.search(rb"\S", content)):
        raise NotAMatrix("is empty")
    if start[0] != b"{":
        raise NotAMatrix("is not a matrix: it is no JSON object")
    with contextlib.suppress(msgspec.DecodeError):
        if (head := msgspec.json.decode(content, type=_HEAD)).get("format") == FORMAT:
            return _filled(head)
    try:
        kind = msgspec.json.decode(content, type=_Kind)
    except msgspec.DecodeError:
        content = _mended(content)
        kind = msgspec.json.decode(content, type=_Kind)
    if type(kind.format) is int and kind.format > FORMAT:
        raise NotAMatrix(f"has format {kind.format}, and this version reads format {FORMAT}. Upgrade pytest-devcompat")
    if kind.format != FORMAT or not kind.cells:
        raise NotAMatrix(f'is JSON of another kind: a matrix has "format": {FORMAT} and "cells"')
    try:
        return _filled(msgspec.json.decode(content, type=_HEAD))
    except msgspec.DecodeError as error:
        raise NotAMatrix(f"is damaged: {error}") from None


def _filled(head: dict[str, Any]) -> Matrix:
    matrix = cast(Matrix, _defaults(Matrix) | head)
    matrix["targets"] = {name: cast(Target, _defaults(Target) | t) for name, t in matrix["targets"].items()}
    matrix["cells"] = _cells(matrix)
    _hide_secrets(matrix)
    return matrix


def _hide_secrets(matrix: Matrix) -> None:
    """Whoever wrote it may have left one in a message, and every report of it would pass that on."""
    hide = scrubber().hide_in
    for name in ("problems", "notes", "baseline", "nights"):
        if name in matrix:
            matrix[name] = hide(matrix[name])
    for target in matrix["targets"].values():
        target["flags"] = hide(target["flags"])
    for cell in matrix["cells"]:
        if cell["reason"]:
            cell["reason"] = hide(cell["reason"])
        if cell["notes"]:
            cell["notes"] = hide(cell["notes"])
        for finding in cell["findings"]:
            finding["message"] = hide(finding["message"])


def _mended(content: bytes) -> bytes:
    """Python's own parser tells where a fault is, and takes what Python writes: NaN, and lone surrogates."""
    try:
        return json.dumps(json.loads(content, parse_constant=lambda _: None), ensure_ascii=False).encode(
            errors="replace"
        )
    except json.JSONDecodeError as error:
        # A cut inside a word, a number or an escape is noticed at the start of that.
        if error.msg.startswith("Unterminated") or (error.msg != "Extra data" and "}" not in error.doc[error.pos :]):
            raise NotAMatrix(f"is cut short, after {len(content):,} bytes. Copy it again") from None
        raise NotAMatrix(f"is not valid JSON: {error.msg.lower()} in line {error.lineno}") from None
    except ValueError as error:
        raise NotAMatrix(f"is not valid JSON: {error}") from None


def _cells(matrix: Matrix) -> list[Cell]:
    reader, cells, keys = _CellReader(matrix), [], set()
    for number, raw in enumerate(cast(list[bytes], matrix["cells"]), 1):
        try:
            cells.append(cell := reader.read(raw))
        except (msgspec.DecodeError, NotAMatrix) as error:
            raise NotAMatrix(f"is damaged in cell {number}: {error}") from None
        keys.add(key_of(cell))
        if len(keys) < number:
            raise NotAMatrix(f"is damaged: it has the cell {' '.join(key_of(cell))} twice")
    return cells


class _Decoded(dict[bytes, Any]):
    """Decodes each text once. Cells repeat a few cases and sets of cases many times."""

    def __init__(self, kind: Any) -> None:
        self._decode = msgspec.json.Decoder(kind).decode

    def __missing__(self, text: bytes) -> Any:
        value = self[text] = self._decode(text)
        return value


class _CellReader:
    def __init__(self, matrix: Matrix) -> None:
        self._decode, self._targets = msgspec.json.Decoder(_CELL).decode, matrix["targets"]
        self._only_case_set = matrix["cases_digest"] or f"seed {matrix['seed']}"
        self._cases, self._case_sets = _Decoded(dict[str, Any]), _Decoded(dict[str, int])

    def read(self, raw: bytes) -> Cell:
        cell = self._decode(raw)
        if not cell.keys() >= _CELL_FIELDS:
            cell = _CELL_DEFAULTS | cell
        for name in _REPEATED_TEXTS:
            cell[name] = intern(cell[name])
        sets = self._case_sets[bytes(cell["case_sets"])] if "case_sets" in cell else None
        cell["case_sets"] = sets or {self._only_case_set: cell["cases"]}
        cell["notes"] = cell["notes"] or _EMPTY
        cell["findings"] = self._findings(cell) if cell["findings"] or cell["verdict"] in FINDING_VERDICTS else _EMPTY
        if cell["target"] not in self._targets:
            raise NotAMatrix(f"its target {cell['target']!r} is not among the targets")
        return cell

    def _findings(self, cell: dict[str, Any]) -> list[dict[str, Any]]:
        findings, worst = cell["findings"], len(VERDICTS)
        for place, finding in enumerate(findings):
            case = self._cases[bytes(finding.get("case", b"{}"))]
            if not finding.keys() >= _FINDING_FIELDS:
                finding = findings[place] = _FINDING_DEFAULTS | finding
            finding["case"], finding["repro"] = case, finding["repro"] or ""
            finding["symptom"], finding["blame"] = intern(finding["symptom"]), intern(finding["blame"])
            finding["history"], finding["workarounds"] = finding["history"] or _EMPTY, finding["workarounds"] or _EMPTY
            worst = min(worst, _RANK[finding["verdict"]])
        if worst < _RANK[cell["verdict"]]:
            raise NotAMatrix(f"its verdict is {cell['verdict']}, yet it has a finding of {VERDICTS[worst]}")
        unexplained = worst > _RANK[cell["verdict"]]
        return [_FINDING_DEFAULTS | {"verdict": cell["verdict"]}, *findings] if unexplained else findings
