"""Merges matrices on disk, and brings their scripts and cases along."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import ReportFolder, json_parts
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import ARCHIVE_ENDINGS, Stored, open_matrix
from pytest_devcompat.own_files import MATRIX, write_whole


def open_all(paths: Sequence[Path]) -> dict[str, Stored]:
    """By the shortest name that tells each from the others: that of its file, or of a folder above it."""
    by_path = {stored.path.resolve(): stored for stored in map(open_matrix, paths)}
    parts = [_telling_parts(path) for path in by_path]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [own[-min(depth, len(own))] for own in parts]
        if len(set(names)) == len(names):
            return dict(zip(names, by_path.values(), strict=True))
    return {f"{own[-1]}-{n}": stored for n, (own, stored) in enumerate(zip(parts, by_path.values(), strict=True), 1)}


def files_of(sources: Mapping[str, Stored]) -> Iterator[tuple[Stored, str]]:
    """Each script and case file that a source names, whether or not it is there."""
    for stored in sources.values():
        scripts = {finding.repro: None for cell in stored.matrix.cells for finding in cell.findings}
        yield from ((stored, name) for name in (*scripts, *stored.case_files()) if name)


def save_merged(matrix: Matrix, sources: Mapping[str, Stored], output: Path, option: str) -> Stored:
    """`output` is a report folder, or a JSON file. `option` is the one by which the user named it."""
    is_file = output.suffix.lower() == ".json"
    folder = ReportFolder(output.parent if is_file else output, option)
    path = output if is_file else folder.matrix_path
    if path != folder.matrix_path:
        MATRIX.check(path, option)
        folder.lock()
    else:
        folder.claim()
    try:
        named: set[str] = set()
        copied: set[str] = set()
        for stored, name in files_of(sources):
            named.add(name)
            if name not in copied and stored.copy(name, folder.path):
                copied.add(name)
        if missing := len(named - copied):
            matrix.notes.append(f"{missing} of the scripts were not beside their matrices, and are missing")
        if path == folder.matrix_path:
            folder.save(matrix)
        else:
            write_whole(path, json_parts(matrix))
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Name another place with {option}.") from None
    finally:
        folder.release()
    return Stored(matrix, path)


def _telling_parts(path: Path) -> list[str]:
    ending = next((end for end in (".json", *ARCHIVE_ENDINGS) if path.name.lower().endswith(end)), "")
    parts = [*path.parts[:-1], path.name[: len(path.name) - len(ending)]]
    return [part for part in parts if part not in ("matrix", "devcompat-report")]
