"""Results go to stdout, as text or as JSON. Progress goes to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
from rich.console import Console

from pytest_devcompat.matrix.records import Cell, Finding
from pytest_devcompat.privacy import hide_secrets, scrubber
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import one_line


def show(lines: Iterable[Line]) -> None:
    console, encoding = Console(), sys.stdout.encoding or "utf-8"
    for text, style in lines:
        printable = one_line(hide_secrets(text)).encode(encoding, "backslashreplace").decode(encoding)
        if console.is_terminal and style != "plain":
            console.out(printable, style=style, highlight=False)
        else:
            print(printable)
    sys.stdout.flush()


def show_json(value: Any) -> None:
    print(json.dumps(scrubber().hide_in(value)), flush=True)


def say(text: str) -> None:
    print(one_line(hide_secrets(text)), file=sys.stderr, flush=True)


def place_of(cell: Cell) -> dict[str, str]:
    return {name: getattr(cell, name) for name in ("target", "op", "variant", "dtype", "mode", "phase", "api")}


def flat(cell: Cell, finding: Finding) -> dict[str, Any]:
    return {**place_of(cell), **msgspec.to_builtins(finding)}
