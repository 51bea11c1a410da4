"""Reads and writes drawn cases: one file for each op, one row for each case."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pytest_devcompat.ops.choices import Case
from pytest_devcompat.own_files import CASES_FILE

STORED = Path(__file__).with_name("stored_cases")
STORED_COUNT = 20
STORED_ELSEWHERE: dict[str, Path] = {}
"""The folders of the ops that extensions add."""


def stored_path(op: str) -> Path:
    return STORED_ELSEWHERE.get(op, STORED) / f"{op}.json"


def write(folder: Path, op: str, by_variant: Mapping[str, Sequence[Case]]) -> None:
    names = list(dict.fromkeys(name for cases in by_variant.values() for case in cases for name in case))
    tables = []
    for variant, cases in by_variant.items():
        rows = (json.dumps([case.get(name) for name in names], separators=(",", ":")) for case in cases)
        tables.append(f"{json.dumps(variant)}:[\n" + ",\n".join(rows) + "]")
    text = f'{{"choices":{json.dumps(names)},\n"variants":{{\n' + ",\n".join(tables) + "}}\n"
    CASES_FILE.write(folder / f"{op}.json", text, "--into")


@lru_cache(maxsize=32)
def read(folder: Path, op: str) -> dict[str, list[Case]]:
    """The stored cases stand in where the folder has none for this op."""
    path = folder / f"{op}.json"
    content = json.loads((path if path.exists() else stored_path(op)).read_bytes())
    return {
        variant: [{k: v for k, v in zip(content["choices"], row, strict=True) if v is not None} for row in rows]
        for variant, rows in content["variants"].items()
    }


def digest(folder: Path, ops: Iterable[str]) -> str:
    """Equal for two runs exactly when they had the same cases to choose from."""
    total = hashlib.sha256()
    for op in ops:
        total.update(json.dumps([op, read(folder, op)]).encode())
    return total.hexdigest()[:16]


def fullest_first(cases: Sequence[Case]) -> list[Case]:
    """For a cell that may run only a few: a softmax over one class, say, is right whatever the kernel does."""

    def sizes_above_one(case: Case) -> int:
        return sum(type(value) is int and value > 1 for value in case.values())

    first = [
        max((case for case in cases if case["data"] == kind), key=sizes_above_one) for kind in ("reals", "integers")
    ]
    return first + [case for case in cases if not any(case is chosen for chosen in first)]
