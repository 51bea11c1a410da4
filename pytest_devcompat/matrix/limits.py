"""The largest files that we read. A larger one is refused, before it can use up the machine's memory."""

from __future__ import annotations

from pytest_devcompat.matrix.decoding import NotAMatrix

MEGABYTE = 10**6
LARGEST_MATRIX_BYTES = 400 * MEGABYTE
"""That is about half a million cells."""
LARGEST_UNPACKED_ARCHIVE_BYTES = 2000 * MEGABYTE
LARGEST_SCRIPT_BYTES = 4 * 2**20


def check_matrix_size(size: int) -> None:
    if size > LARGEST_MATRIX_BYTES:
        limit = LARGEST_MATRIX_BYTES // MEGABYTE
        raise NotAMatrix(f"is larger than {limit} MB, the limit for a matrix. Merge fewer targets into one")


def check_archive_size(unpacked_size: int) -> None:
    if unpacked_size > LARGEST_UNPACKED_ARCHIVE_BYTES:
        limit = LARGEST_UNPACKED_ARCHIVE_BYTES // MEGABYTE
        raise NotAMatrix(f"unpacks to more than {limit} MB, the limit for an archive")
