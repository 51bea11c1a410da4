"""Turns a log, however it was saved, into blocks in which ASCII stands for itself."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from pytest_devcompat.errors import SetupError

BLOCK_BYTES = 1 << 19
"""Small enough for the work on one to stay in the CPU's cache."""
MOST_CONTROL_BYTES = 0.02

_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_BINARY_STARTS = (b"PK\x03\x04", b"\x7fELF", b"\x89PNG", b"\x93NUMPY", b"%PDF", *(b"\x80%c" % n for n in range(2, 6)))


class CutShort(Exception):
    """A compressed log ends early or is damaged. The blocks before that were good."""


def blocks_of(stream: io.BufferedReader, name: str) -> Iterator[bytes]:
    """Raises SetupError for a file that is empty or is no text."""
    blocks = _read(_unpacked(stream))
    # A log that was truncated under its writer starts with a hole.
    first = next((block for block in blocks if block.strip(b"\0")), b"")
    if encoding := _wide_encoding(first):
        texts = codecs.iterdecode(itertools.chain([first], blocks), encoding, errors="replace")
        blocks = (text.encode() for text in texts)
        first = next(blocks, b"")
    first = first.strip(b"\0").removeprefix(codecs.BOM_UTF8)
    if not first:
        raise SetupError(f"{name} is empty, so there is nothing to explain. Was the job's standard error saved too?")
    if _is_binary(first):
        raise SetupError(f"{name} is a binary file, and no log. Name a text file, plain or packed with gzip.")
    has_old_line_ends = b"\n" not in first
    for block in itertools.chain([first], blocks):
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if has_old_line_ends else block


def decoded(line: bytes) -> str:
    """Line by line, since on Chinese Windows one log can hold both UTF-8 and GBK."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("gb18030", errors="replace")


def _unpacked(stream: io.BufferedReader) -> IO[bytes]:
    start = stream.peek(8)
    return next((unpack(stream) for magic, unpack in _COMPRESSIONS.items() if start.startswith(magic)), stream)


def _read(stream: Any) -> Iterator[bytes]:
    block = bytearray()
    try:
        # In small parts, so that damage loses only what comes after it.
        while part := stream.read1(BLOCK_BYTES - len(block)):
            block += part
            if len(block) == BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        yield bytes(block)
        raise CutShort(str(error)) from None
    yield bytes(block)


def _wide_encoding(start: bytes) -> str | None:
    if marked := next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), None):
        return marked
    even, odd = start[:4096:2], start[1:4096:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 20:
            return encoding
    return None


def _is_binary(start: bytes) -> bool:
    # Zeros are not counted: PowerShell's `>>` adds UTF-16 to a log that began as UTF-8.
    sample = start[: 1 << 16].replace(b"\0", b"")
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    is_tar = start[257:262] == b"ustar"
    is_noise = decoded(sample[:4096]).count("\ufffd") > len(sample[:4096]) / 8
    return start.startswith(_BINARY_STARTS) or is_tar or is_noise or controls > max(2, MOST_CONTROL_BYTES * len(sample))
