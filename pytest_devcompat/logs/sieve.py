"""Picks the few lines of a log that are worth matching against the signatures.

Regular expressions would take an hour for a gigabyte. But most lines repeat an earlier one apart from their digits, and
of the others few hold a word of trouble.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pytest_devcompat.logs.reading import decoded

_CUES = """
error,exceptio,fail,fatal,critical,fault,abort,killed,oom-kill,oom_kill,oom when,traceback,assert,terminat,interrupt
illegal,invalid,unable,cannot,unsuppor,unregist,undefine,mismatch,unmatch,incompat,insuffic,corrupt,misalign,timeout
timed ou,time out,bad_allo,dumped,required,compiled,queue.em,sigill,sigsegv,sigabrt,sigfpe,sigbus,nvrm: x,0xc0,skip
missing,expected,success,succeed,finish,complete,exit,loaded,enough,return c,returned,n't ,out of ,too old,too smal
not supp,not regi,not foun,not in m,not in p,not in l,not matc,not load,not comp,not conf,not impl,not loca,not reco
not sele,not have,not defi,not be c,not out ,not run ,no kern,no opker,no such,no cmake,fallen o,wrong el,size cha
already ,less tha,label va,label id,label in,nccl war,build st,must be ,dtype su,aicore t,aicpu ti,wrong da,s which
(notfoun,(outofra,(resourc,(precond,(unimple,(externa,only sup,need by ,should b
e0000 00,f0000 00,e00000:,: e ,: f ,ee0000:,eh0000:,ei0000,ej0000,el0000,ez0000:,非法指令,段错误,找不到指定,页面文件
"""
"""In small letters, with 0 for any digit. Their first 8 bytes count, and each has at least 4."""
LONGEST_LINE = 2000
BEFORE_A_CUE, AFTER_A_CUE = 200, 500
"""What is taken from a longer line."""
MOST_REPEATS = 50
MOST_REMEMBERED_BYTES = 1 << 23

_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789", b"abcdefghijklmnopqrstuvwxyz000000000")
_COLOURS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_STARTS = {cue.encode(encoding)[:8] for cue in re.findall("[^,\n]+", _CUES) for encoding in ("utf-8", "gbk")}
_HASH_FACTOR, _HASH_SHIFT = np.uint32(2654435761), np.uint32(16)
_IS_CUE_HASH = np.zeros(1 << 16, bool)
_IS_CUE_HASH[np.frombuffer(b"".join(start[:4] for start in _STARTS), "<u4") * _HASH_FACTOR >> _HASH_SHIFT] = True
_BY_LENGTH = {
    length: np.array([int.from_bytes(start, "little") for start in _STARTS if len(start) == length], "<u8")
    for length in set(map(len, _STARTS))
}


class Line(NamedTuple):
    number: int
    text: str
    is_whole: bool = True
    """False for a piece of an enormous line, whose start may belong to another message."""


class Sieve:
    def __init__(self) -> None:
        self.lines_read = 0
        self._unended = b""
        self._dull: set[bytes] = set()
        self._repeats: Counter[bytes] = Counter()
        self._spent: set[bytes] = set()
        self._remembered = 0

    def feed(self, block: bytes) -> Iterator[Line]:
        block, _, self._unended = (self._unended + block).rpartition(b"\n")
        if _:
            yield from self._sift(block)
        if len(self._unended) > 100 * LONGEST_LINE:
            yield from self._sift(self._unended)
            self._unended, self.lines_read = self._unended[-LONGEST_LINE:], self.lines_read - 1

    def finish(self) -> Iterator[Line]:
        return self.feed(b"\n" if self._unended else b"")

    def look_at_repeats_again(self) -> None:
        """After news, a line that was seen often can mean something new."""
        self._repeats.clear()
        self._spent.clear()

    def _sift(self, block: bytes) -> Iterator[Line]:
        if b"\0" in block:
            block = block.replace(b"\0", b"")
        if b"\xa0" in block:  # a log that was pasted from a web page
            block = block.replace("\xa0".encode(), b" ")
        if b"\x1b" in block:
            block = _COLOURS.sub(b"", block)
        shapes = block.translate(_FOLD).split(b"\n")
        first, self.lines_read = self.lines_read + 1, self.lines_read + len(shapes)
        if not (suspicious := self._with_cues(set(shapes).difference(self._dull, self._spent))):
            return
        lines = block.split(b"\n")
        for index in itertools.compress(itertools.count(), map(suspicious.__contains__, shapes)):
            for piece, is_whole in _pieces(lines[index], shapes[index]):
                if self._is_worth_a_look(piece.translate(_FOLD) if piece is not lines[index] else shapes[index]):
                    yield Line(first + index, decoded(piece), is_whole)

    def _with_cues(self, shapes: set[bytes]) -> set[bytes]:
        text, found, end = b"\n".join([*shapes, b""]), set(), 0
        for place in _cues_in(text).tolist():
            if place >= end:
                end = text.index(b"\n", place)
                found.add(text[text.rfind(b"\n", 0, place) + 1 : end])
        self._make_room(len(text) + 100 * len(shapes))
        self._dull |= shapes
        self._dull -= found
        return found

    def _is_worth_a_look(self, shape: bytes) -> bool:
        if shape in self._spent:
            return False
        self._make_room(len(shape) + 100)
        self._repeats[shape] += 1
        if self._repeats[shape] == MOST_REPEATS:
            self._spent.add(shape)
        return True

    def _make_room(self, size: int) -> None:
        self._remembered += size
        if self._remembered > MOST_REMEMBERED_BYTES:
            self._dull.clear()
            self._repeats.clear()
            self._spent = set(itertools.islice(self._spent, 1000))
            self._remembered = size


def _cues_in(folded: bytes) -> np.ndarray:
    """Where cues start. A hash of each four bytes rules out nearly every place at once."""
    padded = folded + bytes(8)
    fours = np.ndarray(len(folded), "<u4", padded, strides=(1,))
    hashes = fours * _HASH_FACTOR
    hashes >>= _HASH_SHIFT
    places = np.flatnonzero(_IS_CUE_HASH.take(hashes, mode="wrap"))
    eights = np.ndarray(len(folded), "<u8", padded, strides=(1,))[places]
    found = np.zeros(len(places), bool)
    for length, starts in _BY_LENGTH.items():
        found |= np.isin(eights & np.uint64((1 << 8 * length) - 1), starts)
    return places[found]


def _pieces(line: bytes, shape: bytes) -> Iterator[tuple[bytes, bool]]:
    """A progress bar leaves many messages in one line, with carriage returns between them."""
    if len(line) <= LONGEST_LINE:
        yield from ((piece, True) for piece in (line.split(b"\r") if b"\r" in line else [line]) if piece)
        return
    covered = 0
    for place in _cues_in(shape).tolist():
        if place < covered:
            continue
        start = line.rfind(b"\r", max(0, place - LONGEST_LINE), place) + 1
        end = line.find(b"\r", place, place + LONGEST_LINE)
        end = len(line) if end < 0 else end
        if end - start <= LONGEST_LINE:
            yield line[start:end], True
            covered = end
        else:
            yield line[max(start, place - BEFORE_A_CUE) : min(end, place + AFTER_A_CUE)], False
            covered = min(end, place + AFTER_A_CUE // 2)
