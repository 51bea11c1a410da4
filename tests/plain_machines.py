"""Runs a command as on a machine that gives less to guard files with: `python plain_machines.py KIND COMMAND...`.

A seccomp filter refuses the system calls, as a container's does. It holds for the command and all that it starts.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

UNSHARE = {"x86_64": 272, "aarch64": 97}[platform.machine()]
LANDLOCK = 444
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, FAIL_WITH = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 38, 2
NUMBER, FIRST_ARGUMENT = 0, 16


def refusing(number):
    return [(LOAD, 0, 0, NUMBER), (JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)]


KINDS = {
    "as it is": [],
    "user namespace": [
        (LOAD, 0, 0, NUMBER),
        (JUMP_IF_EQUAL, 0, 3, UNSHARE),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_EQUAL, 0, 1, CLONE_NEWNS),
        (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
    ],
    "container": refusing(UNSHARE),
    "old container": [*refusing(UNSHARE), *refusing(LANDLOCK)],
}


def command_on(kind):
    return [sys.executable, __file__, kind]


if __name__ == "__main__":
    rules = [*KINDS[sys.argv[1]], (RETURN, 0, 0, ALLOW)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    libc = ctypes.CDLL(None)
    libc.prctl(*map(ctypes.c_ulong, (PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    header = struct.pack("HP", len(rules), ctypes.addressof(program))
    assert libc.prctl(ctypes.c_ulong(PR_SET_SECCOMP), ctypes.c_ulong(FILTER_MODE), header) == 0
    os.execv(sys.argv[2], sys.argv[2:])
