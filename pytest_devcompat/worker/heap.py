"""Brings heap corruption to light while it is still known who caused it. It is copied into the scripts of crashes."""

from __future__ import annotations

import ctypes
import sys


def stir_heap() -> None:
    """Allocates and frees blocks of many sizes, so that the allocator reads its own bookkeeping."""
    large_blocks = [bytearray(size) for size in range(520, 4000, 16)]
    del large_blocks
    if sys.platform == "linux":
        # Python serves small blocks from its own pools, so these have to be asked of the C library.
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]
        small_blocks = [libc.malloc(size) for size in range(16, 520, 16) for _ in range(10)]
        for block in small_blocks:
            libc.free(block)
