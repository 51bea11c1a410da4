"""Reads and writes drawn cases. Each op has one file, with a table for each variant and a row for each case:

    {"choices": ["data", "rank", "size_0", "seed"],
     "variants": {"any_shape": [["reals", 1, 17, 2091], ["integers", 0, null, 199]]}}

A null stands for a choice that the case does not make.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pytest_devcompat.ops.choices import Case
from pytest_devcompat.own_files import CASES_FILE

STORED = Path(__file__).with_name("stored_cases")
STORED_COUNT = 20
"""The number of stored cases of each variant."""
STORED_ELSEWHERE: dict[str, Path] = {}
"""For each op that an extension adds, the folder of its stored cases."""
NOWHERE = STORED / "none"
"""The folder of an extension that stores no cases. It does not exist."""
CACHED_FILES = 1024
"""This is more than the number of ops, so that a run parses each file once."""
DIGEST_LENGTH = 16


def stored_path(op: str) -> Path:
    return STORED_ELSEWHERE.get(op, STORED) / f"{op}.json"


def write(folder: Path, op: str, by_variant: Mapping[str, Sequence[Case]]) -> None:
    """Puts each case on a line of its own, so that a diff shows which cases changed."""
    names = choice_names(by_variant)
    tables = []
    for variant, cases in by_variant.items():
        rows = ",\n".join(_row(names, case) for case in cases)
        tables.append(f"{json.dumps(variant)}:[\n{rows}]")
    text = '{"choices":' + json.dumps(names) + ',\n"variants":{\n' + ",\n".join(tables) + "}}\n"
    CASES_FILE.write(folder / f"{op}.json", text, "--into")


def _row(names: Sequence[str], case: Case) -> str:
    return json.dumps([case.get(name) for name in names], separators=(",", ":"))


def choice_names(by_variant: Mapping[str, Sequence[Case]]) -> list[str]:
    """The name of every choice that any case makes, in the order in which they first appear."""
    merged: Case = {}
    for cases in by_variant.values():
        for case in cases:
            merged.update(case)
    return list(merged)


@lru_cache(maxsize=CACHED_FILES)
def read(folder: Path, op: str) -> dict[str, list[Case]]:
    """The op's cases by variant. They are its stored cases if the folder has no file for it. Do not change them."""
    path = folder / f"{op}.json"
    if not path.exists():
        path = stored_path(op)
    content = json.loads(path.read_bytes())
    names = content["choices"]
    return {variant: [_case(names, row) for row in rows] for variant, rows in content["variants"].items()}


def _case(names: Sequence[str], row: Sequence[Any]) -> Case:
    return {name: value for name, value in zip(names, row, strict=True) if value is not None}


def digest(folder: Path, ops: Iterable[str]) -> str:
    """Two runs have the same digest exactly when they had the same cases to choose from."""
    total = hashlib.sha256()
    for op in ops:
        total.update(json.dumps([op, read(folder, op)]).encode())
    return total.hexdigest()[:DIGEST_LENGTH]


def fullest_first(cases: Sequence[Case]) -> list[Case]:
    """Moves two cases to the front: the one of reals and the one of integers that have the most sizes above 1.

    This is for a cell that runs only a few cases. A softmax over one class, say, is right whatever the kernel does.
    """
    reals = max((case for case in cases if case["data"] == "reals"), key=_sizes_above_one)
    integers = max((case for case in cases if case["data"] == "integers"), key=_sizes_above_one)
    others = [case for case in cases if case is not reals and case is not integers]
    return [reals, integers, *others]


def _sizes_above_one(case: Case) -> int:
    return len([value for value in case.values() if type(value) is int and value > 1])
