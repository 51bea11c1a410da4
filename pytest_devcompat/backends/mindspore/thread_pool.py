"""Lets the idle threads of MindSpore's CPU pool sleep.

A new pool's thread spins for about 0.1 s before it sleeps, and again after each kernel that uses it. That is longer
than most workers live. MindSpore has no setting for it, so this makes the call that MindSpore itself makes after it has
run a graph. The call changes how threads wait, and nothing that a kernel computes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys

import mindspore as ms

_LIBRARY = os.path.join(os.path.dirname(ms.__file__), "lib", "plugin", "libmindspore_ops_cpu.so")
# A C++ symbol spells out the types of its arguments, so a release with other arguments has no such symbol.
_GET_POOL = "_ZN9mindspore6kernel26GetActorMgrInnerThreadPoolEv"
_STOP_SPINNING = "_ZN9mindspore10ThreadPool20SetSpinCountMinValueEv"


def stop_spinning() -> None:
    """Does nothing in a release that has not loaded this library, or that lacks the functions."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD)
        get_pool = library[_GET_POOL]
        get_pool.restype = ctypes.c_void_p
        stop = library[_STOP_SPINNING]
        stop.argtypes = [ctypes.c_void_p]
        stop.restype = None
        stop(get_pool())
