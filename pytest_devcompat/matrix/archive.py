"""Reads a tar archive of a report folder. Nothing is written to disk, so no member's name or link can do harm."""

from __future__ import annotations

import lzma
import posixpath
import tarfile
import zlib
from pathlib import Path

from pytest_devcompat.matrix.decoding import NotAMatrix
from pytest_devcompat.matrix.limits import LARGEST_SCRIPT_BYTES, check_archive_size, check_matrix_size

ARCHIVE_ENDINGS = (".tar", ".tar.xz", ".txz", ".tar.gz", ".tgz", ".tar.bz2")


class PackedFiles:
    """The scripts and case files of an archive. Each is kept compressed, since there may be tens of thousands."""

    def __init__(self, compressed: dict[str, bytes]) -> None:
        self._compressed = compressed

    def case_files(self) -> list[str]:
        return [name for name in self._compressed if name.startswith("cases/")]

    def has(self, name: str) -> bool:
        return name in self._compressed

    def read(self, name: str) -> bytes:
        return zlib.decompress(self._compressed[name])


def read_archive(path: Path) -> tuple[bytes, PackedFiles]:
    """Returns the content of its matrix, and the other files by their path from the matrix. Raises NotAMatrix."""
    if path.stat().st_size == 0:
        raise NotAMatrix("is empty")
    try:
        with tarfile.open(path) as archive:
            matrices, files = _read_members(archive)
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
        raise NotAMatrix("is cut short, or is no tar archive. Copy it again") from None
    if len(matrices) != 1:
        raise NotAMatrix(f"holds {len(matrices) or 'no'} files named matrix.json, and must hold one")
    matrix_name, content = matrices.popitem()
    folder = matrix_name.removesuffix("matrix.json")
    return content, PackedFiles({name.removeprefix(folder): packed for name, packed in files.items()})


def _read_members(archive: tarfile.TarFile) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Returns the matrices as they are, and the files that may be scripts or cases compressed."""
    matrices = {}
    files = {}
    for member in archive:
        check_archive_size(member.offset_data + member.size)
        file = archive.extractfile(member) if member.isfile() else None
        if file is None:
            continue
        name = posixpath.normpath(member.name)
        if posixpath.basename(name) == "matrix.json":
            check_matrix_size(member.size)
            matrices[name] = file.read()
        elif name.endswith((".py", ".json")) and member.size <= LARGEST_SCRIPT_BYTES:
            files[name] = zlib.compress(file.read(), zlib.Z_BEST_SPEED)
    return matrices, files
