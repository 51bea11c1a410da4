"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import fnmatch
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_devcompat.device import Device, reject_misspelt
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.archive import ARCHIVE_ENDINGS
from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import Stored, open_matrix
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
    """Adds a matrix and the name of what is asked about, such as an op. `subject_of` reads them."""
    parser.add_argument("first", nargs="?", metavar="MATRIX", help=f"{MATRIX_HELP}. Default: {USUAL_REPORT}")
    parser.add_argument("second", nargs="?", metavar=metavar, help=text)
    parser.add_argument("--matrix", type=Path, help="the same as MATRIX")
    parser.add_argument("--op", help=f"the same as {metavar}")


def subject_of(arguments: argparse.Namespace) -> tuple[Stored, str]:
    """The matrix, and the name of what is asked about. The user may give them in either order, or leave either out."""
    words = [word for word in (arguments.first, arguments.second) if word]
    paths = _matrices_among(words, has_op_option=bool(arguments.op))
    names = [word for word in words if word not in paths]
    if arguments.op:
        names.append(arguments.op)
    if len(names) > 1 or (paths and arguments.matrix):
        raise SetupError(f"expected a matrix and one name, and got {', '.join(paths + names)}.")
    name = names[0] if names else ""
    if paths:
        return open_matrix(Path(paths[0])), name
    if arguments.matrix:
        return open_matrix(arguments.matrix), name
    return open_matrix(_default_matrix(name)), name


def add_filters(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        parser.add_argument(
            f"--{name}", action="append", default=[], metavar="A,B", help=f"only cells with this {name}"
        )


def selection_of(arguments: argparse.Namespace, names: Sequence[str], matrix: Matrix) -> Selection:
    """Reads the filters with these names. Raises SetupError for a value that the matrix does not have."""
    given = {name: words_in(getattr(arguments, name)) for name in names}
    devices = devices_named(given.pop("device", []), matrix)
    for name, patterns in given.items():
        for pattern in patterns:
            values = _values_in(matrix, name)
            if not fnmatch.filter(values, pattern):
                raise unknown_name(f"{name} in this matrix,", pattern, values)
    return Selection(**given, device=devices)


def devices_named(words: Sequence[str], matrix: Matrix) -> list[Device]:
    """An empty list stands for every device."""
    if "all" in words:
        return []
    kinds = tuple(kind_of(target) for target in matrix.targets.values())
    devices = [Device.parse(word) for word in words]
    for device in devices:
        reject_misspelt(device, kinds)
    return devices


def add_environments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where the releases' environments are kept")
    parser.add_argument("--python", metavar="PATH", help="the interpreter that they are made from. Default: this one")


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    """An argparse `type` for an int or a float above 0. argparse shows the inner function's name in its error."""

    def positive_number(text: str) -> float:
        number = kind(text)
        if not 0 < number < math.inf:
            raise ValueError
        return number

    return positive_number


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=positive(float), metavar="SECONDS", help="for one case")


def _matrices_among(words: list[str], has_op_option: bool) -> list[str]:
    # A folder may happen to have an op's name. So a word that could be the op is not a matrix just because it exists.
    could_be_the_op = len(words) == 1 and not has_op_option
    paths = [word for word in words if _looks_like_a_matrix(word, if_it_exists=not could_be_the_op)]
    if len(words) == 2 and len(paths) != 1:
        return words[:1]
    return paths


def _looks_like_a_matrix(word: str, if_it_exists: bool) -> bool:
    path = Path(word)
    if word.lower().endswith(".py"):
        return False
    if word.lower().endswith((".json", *ARCHIVE_ENDINGS)) or (path / "matrix.json").exists():
        return True
    has_a_folder_part = path.name != word
    return has_a_folder_part or (if_it_exists and path.exists())


def _default_matrix(name: str) -> Path:
    """A script such as run/repro/x.py belongs to the matrix in run/, and so does one inside an archive."""
    script_folder = Path(name).parent
    if script_folder.name == "repro":
        report = script_folder.parent
        if (report / "matrix.json").exists() or report.is_file():
            return report
    return USUAL_REPORT if USUAL_REPORT.is_file() else USUAL_REPORT / "matrix.json"


def _values_in(matrix: Matrix, filter_name: str) -> list[str]:
    if filter_name == "machine":
        values = {machine_of(target_id, target) for target_id, target in matrix.targets.items()}
    elif filter_name in TARGET_FILTERS:
        values = {getattr(target, filter_name) for target in matrix.targets.values()}
    else:
        values = {getattr(cell, filter_name) for cell in matrix.cells}
    return sorted(value.lower() for value in values)
