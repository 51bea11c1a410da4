"""Opens the matrices of a merge, and saves the result with their scripts and cases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.archive import ARCHIVE_ENDINGS
from pytest_devcompat.matrix.encoding import json_parts
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.records import Matrix, scripts_of
from pytest_devcompat.matrix.stored import Stored, open_matrix
from pytest_devcompat.own_files import MATRIX, write_whole

_NAMES_THAT_SAY_NOTHING = ("matrix", "devcompat-report")


def open_all(paths: Sequence[Path]) -> dict[str, Stored]:
    """The matrices by a short name. A file that is named twice counts once."""
    by_path = {}
    for path in paths:
        stored = open_matrix(path)
        by_path[stored.path.resolve()] = stored
    return dict(zip(_short_names(list(by_path)), by_path.values(), strict=True))


def files_of(sources: Mapping[str, Stored]) -> Iterator[tuple[Stored, str]]:
    """Each script and case file that a source names, whether or not it is there."""
    for stored in sources.values():
        for name in scripts_of(stored.matrix.cells) + stored.case_files():
            yield stored, name


def save_merged(matrix: Matrix, sources: Mapping[str, Stored], output: Path, option: str) -> Stored:
    """`output` is a report folder, or a JSON file. `option` is the one by which the user named it."""
    path = output if output.suffix.lower() == ".json" else output / "matrix.json"
    folder = ReportFolder(path.parent, option)
    is_the_folders_matrix = path == folder.matrix_path
    if is_the_folders_matrix:
        folder.claim()
    else:
        MATRIX.check(path, option)
        folder.lock()
    try:
        missing = _copy_files(sources, folder.path)
        if missing:
            matrix.notes.append(f"{len(missing)} of the scripts were not beside their matrices, and are missing")
        if is_the_folders_matrix:
            folder.save(matrix)
        else:
            write_whole(path, json_parts(matrix))
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Name another place with {option}.") from None
    finally:
        folder.release()
    return Stored(matrix, path)


def _copy_files(sources: Mapping[str, Stored], folder: Path) -> set[str]:
    """Returns the names of the files that no source has."""
    named = set()
    copied = set()
    for stored, name in files_of(sources):
        named.add(name)
        if name in copied:
            continue
        if stored.copy(name, folder):
            copied.add(name)
    return named - copied


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The last part of the paths that tells them all apart.

    For example, a/devcompat-report/matrix.json and b/devcompat-report/matrix.json are called a and b.
    """
    split_paths = [_telling_parts(path) for path in paths]
    for depth in range(1, max(len(parts) for parts in split_paths) + 1):
        # A path with fewer parts than `depth` gives its first part.
        names = [parts[-depth:][0] for parts in split_paths]
        if len(set(names)) == len(names):
            return names
    return [f"{parts[-1]}-{number}" for number, parts in enumerate(split_paths, start=1)]


def _telling_parts(path: Path) -> list[str]:
    parts = [*path.parent.parts, _without_ending(path.name)]
    return [part for part in parts if part not in _NAMES_THAT_SAY_NOTHING]


def _without_ending(file_name: str) -> str:
    for ending in (".json", *ARCHIVE_ENDINGS):
        if file_name.lower().endswith(ending):
            return file_name[: -len(ending)]
    return file_name
