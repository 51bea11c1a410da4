"""Brings heap corruption to light while it is still known who caused it. Copied into scripts for crashes."""

from __future__ import annotations

import ctypes
import sys


def stir_heap() -> None:
    """Allocates and frees blocks of many sizes, so that the allocator reads its own bookkeeping."""
    blocks = [bytearray(size) for size in range(520, 4000, 16)]
    del blocks
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        for block in [libc.malloc(size) for size in range(16, 520, 16) for _ in range(10)]:
            libc.free(block)
