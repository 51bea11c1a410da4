"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import fnmatch
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_devcompat.device import Device, reject_misspelt
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import ARCHIVE_ENDINGS, Stored, open_matrix
from pytest_devcompat.words import words_in

USUAL_REPORT = Path("devcompat-report")
MATRIX_HELP = "a matrix.json, its folder, or a tar archive of that"
CELL_FILTERS = ("dtype", "mode", "phase", "variant")
TARGET_FILTERS = ("framework", "version", "device", "machine")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_allow_writes(parser: argparse.ArgumentParser) -> None:
    text = "let the job really write and remove files. Default: its writes are thrown away"
    parser.add_argument("--allow-writes", action="store_true", help=text)


def add_subject(parser: argparse.ArgumentParser, metavar: str, text: str) -> None:
    parser.add_argument("first", nargs="?", metavar="MATRIX", help=f"{MATRIX_HELP}. Default: {USUAL_REPORT}")
    parser.add_argument("second", nargs="?", metavar=metavar, help=text)
    parser.add_argument("--matrix", type=Path, help="the same as MATRIX")
    parser.add_argument("--op", help=f"the same as {metavar}")


def subject_of(arguments: argparse.Namespace) -> tuple[Stored, str]:
    """The matrix, and the name of what is asked about, in either order. A script is looked up beside its folder."""
    words = [word for word in (arguments.first, arguments.second) if word]
    paths = [word for word in words if _is_matrix(word, certain=len(words) == 1 and not arguments.op)]
    if len(words) == 2 and len(paths) != 1:
        paths = words[:1]
    names = [word for word in words if word not in paths] + [arguments.op] * bool(arguments.op)
    if len(names) > 1 or (paths and arguments.matrix):
        raise SetupError(f"expected a matrix and one name, and got {', '.join(map(str, (*paths, *names)))}.")
    name = names[0] if names else ""
    beside = Path(name).parent.parent if Path(name).parent.name == "repro" else USUAL_REPORT
    default = beside if (beside / "matrix.json").exists() or beside.is_file() else USUAL_REPORT / "matrix.json"
    return open_matrix(Path(paths[0]) if paths else arguments.matrix or default), name


def add_filters(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        parser.add_argument(
            f"--{name}", action="append", default=[], metavar="A,B", help=f"only cells with this {name}"
        )


def selection_of(arguments: argparse.Namespace, names: Sequence[str], matrix: Matrix) -> Selection:
    """Refuses a value that the matrix does not have."""
    given = {name: words_in(getattr(arguments, name)) for name in names}
    devices = devices_named(given.pop("device", []), matrix)
    for name, patterns in given.items():
        for pattern in patterns:
            if not fnmatch.filter(_values(name, matrix), pattern):
                raise unknown_name(f"{name} in this matrix,", pattern, _values(name, matrix))
    return Selection(**given, device=devices)


def devices_named(words: Sequence[str], matrix: Matrix) -> list[Device]:
    devices = [] if "all" in words else [Device.parse(word) for word in words]
    for device in devices:
        reject_misspelt(device, tuple(map(kind_of, matrix.targets.values())))
    return devices


def add_environments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where the releases' environments are kept")
    parser.add_argument("--python", metavar="PATH", help="the interpreter that they are made from. Default: this one")


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise ValueError
        return kind(text)

    return positive_number


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=positive(float), metavar="SECONDS", help="for one case")


def _is_matrix(word: str, certain: bool) -> bool:
    """A folder may happen to have an op's name."""
    if word.lower().endswith(".py"):
        return False
    if word.lower().endswith((".json", *ARCHIVE_ENDINGS)) or (Path(word) / "matrix.json").exists():
        return True
    return Path(word).name != word or (not certain and Path(word).exists())


def _values(name: str, matrix: Matrix) -> list[str]:
    if name == "machine":
        values = {machine_of(*entry) for entry in matrix.targets.items()}
    else:
        records = matrix.targets.values() if name in TARGET_FILTERS else matrix.cells
        values = {getattr(record, name) for record in records}
    return sorted(value.lower() for value in values)
