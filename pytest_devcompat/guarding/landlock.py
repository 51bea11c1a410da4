"""Runs a command that can write only below some folders: `python landlock.py '[FOLDER...]' COMMAND...`.

Linux's Landlock needs no privilege, so it works in plain containers. This file imports nothing of this package.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
"""The system calls have these numbers on x86-64 and on aarch64."""
ASK_FOR_VERSION, PATH_BENEATH, PR_SET_NO_NEW_PRIVS = 1, 1, 38
WRITE_FILE, MAKE_AND_REMOVE, MOVE, TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
COULD_NOT_START = 125


def is_available() -> bool:
    """Its first version refuses every move from one folder to another, which jobs need."""
    return sys.platform == "linux" and _version() >= 2


def restrict_writes_to(folders: list[str]) -> None:
    rights = WRITE_FILE | MAKE_AND_REMOVE | MOVE | (TRUNCATE if _version() >= 3 else 0)
    ruleset = _call(CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    for folder in folders:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError:
            continue  # a home folder may be read-only
        descriptor = os.open(folder, os.O_PATH)
        _call(ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    _call(RESTRICT_SELF, ruleset, 0)


def _version() -> int:
    try:
        return _call(CREATE_RULESET, None, 0, ASK_FOR_VERSION)
    except OSError:
        return 0


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main(folders: str, *command: str) -> None:
    try:
        restrict_writes_to(json.loads(folders))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
        os.execvp(command[0], command)
    except OSError as error:
        print(f"ERROR: devcompat cannot start the job under Landlock: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_START)


if __name__ == "__main__":
    main(*sys.argv[1:])
