"""Turns a matrix into the bytes of `matrix.json`.

Each cell has a line of its own, which is compact and reads well in a diff. The file is pure ASCII, so that no editor's
encoding can harm it.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

import msgspec

from pytest_devcompat.matrix.records import Cell, Matrix

_CELLS_IN_A_PART = 1000


def as_json(matrix: Matrix) -> bytes:
    return b"".join(json_parts(matrix))


def json_parts(matrix: Matrix) -> Iterator[bytes]:
    """The file in parts, so that a large one is never in memory as a whole."""
    head = msgspec.to_builtins(msgspec.structs.replace(matrix, cells=[]))
    del head["cells"]
    yield json.dumps(head, indent=1, allow_nan=False).removesuffix("\n}").encode()
    yield b',\n "cells": [\n'
    for start in range(0, len(matrix.cells), _CELLS_IN_A_PART):
        if start > 0:
            yield b",\n"
        yield b",\n".join(_line(cell) for cell in matrix.cells[start : start + _CELLS_IN_A_PART])
    yield b"\n ]\n}\n"


def _line(cell: Cell) -> bytes:
    # msgspec is much quicker, but only Python's own encoder can escape what is not ASCII.
    with contextlib.suppress(UnicodeEncodeError):
        line = msgspec.json.encode(cell)
        if line.isascii():
            return line
    return json.dumps(msgspec.to_builtins(cell), separators=(",", ":"), allow_nan=False).encode()
