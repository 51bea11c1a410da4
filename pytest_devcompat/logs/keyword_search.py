"""Finds any of a few hundred keywords in a large text, with NumPy."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

HASHED_BYTES = 4
"""A keyword must be at least this long."""
COMPARED_BYTES = 8
"""Only this much of a longer keyword counts."""

# Knuth's multiplicative hash, from 32 bits to 16.
_HASH_FACTOR = np.uint32(2654435761)
_HASH_SHIFT = np.uint32(16)
_HASH_COUNT = 1 << 16


class KeywordSearch:
    """It searches in two steps.

    First it hashes the four bytes at every position of the text, and looks the hash up in a table. That rules out
    nearly all positions. At the others it reads eight bytes as one integer, and compares that with the keywords.
    """

    def __init__(self, keywords: Iterable[bytes]) -> None:
        prefixes = {keyword[:COMPARED_BYTES] for keyword in keywords}
        first_bytes = np.frombuffer(b"".join(prefix[:HASHED_BYTES] for prefix in prefixes), "<u4")
        self._is_keyword_hash = np.zeros(_HASH_COUNT, bool)
        self._is_keyword_hash[_hashes(first_bytes)] = True

        self._prefixes_by_length: dict[int, np.ndarray] = {}
        for length in {len(prefix) for prefix in prefixes}:
            numbers = [int.from_bytes(prefix, "little") for prefix in prefixes if len(prefix) == length]
            self._prefixes_by_length[length] = np.array(numbers, "<u8")

    def positions_in(self, text: bytes) -> list[int]:
        """Where keywords start, in ascending order."""
        padded = text + bytes(COMPARED_BYTES)
        # With a stride of one byte, element i of these arrays is the integer that starts at byte i of the text.
        four_bytes = np.ndarray(len(text), "<u4", padded, strides=(1,))
        eight_bytes = np.ndarray(len(text), "<u8", padded, strides=(1,))

        # Every hash is in range. The mode "wrap" is only quicker than the default one.
        candidates = np.flatnonzero(self._is_keyword_hash.take(_hashes(four_bytes), mode="wrap"))
        starts = eight_bytes[candidates]
        is_keyword = np.zeros(len(candidates), bool)
        for length, prefixes in self._prefixes_by_length.items():
            mask = np.uint64(256**length - 1)
            is_keyword |= np.isin(starts & mask, prefixes)
        return candidates[is_keyword].tolist()


def _hashes(numbers: np.ndarray) -> np.ndarray:
    hashes = numbers * _HASH_FACTOR
    hashes >>= _HASH_SHIFT
    return hashes
