"""Runs a command that can write only below some folders: `python landlock.py '[FOLDER...]' COMMAND...`.

Linux's Landlock needs no privilege, so it works in plain containers. This file runs as a script, and so imports
nothing of this package. The constants are those of `linux/landlock.h`.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import struct
import sys

# The system calls have these numbers on both x86-64 and aarch64.
SYS_CREATE_RULESET = 444
SYS_ADD_RULE = 445
SYS_RESTRICT_SELF = 446

CREATE_RULESET_VERSION = 1
RULE_PATH_BENEATH = 1
PR_SET_NO_NEW_PRIVS = 38

ACCESS_WRITE_FILE = 1 << 1
ACCESS_MAKE_AND_REMOVE = 0x1FF0
"""The nine rights to make and to remove the kinds of file, from REMOVE_DIR to MAKE_SYM."""
ACCESS_REFER = 1 << 13
"""The right to move a file from one folder to another."""
ACCESS_TRUNCATE = 1 << 14
FIRST_VERSION_WITH_REFER = 2
FIRST_VERSION_WITH_TRUNCATE = 3

COULD_NOT_START = 125


def is_available() -> bool:
    """Landlock's first version does not count. It refuses every move between two folders, and jobs need those."""
    return sys.platform == "linux" and _version() >= FIRST_VERSION_WITH_REFER


def restrict_writes_to(folders: list[str]) -> None:
    """From now on, this process and all that it starts can write only below these folders."""
    rights = ACCESS_WRITE_FILE | ACCESS_MAKE_AND_REMOVE | ACCESS_REFER
    if _version() >= FIRST_VERSION_WITH_TRUNCATE:
        rights |= ACCESS_TRUNCATE
    attributes = struct.pack("=Q", rights)
    ruleset = _system_call(SYS_CREATE_RULESET, attributes, len(attributes), 0)
    for folder in folders:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError:
            # The cache folder cannot be made if the home folder is read-only.
            continue
        rule = struct.pack("=Qi", rights, os.open(folder, os.O_PATH))
        _system_call(SYS_ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0)
    _give_up_new_privileges()
    _system_call(SYS_RESTRICT_SELF, ruleset, 0)


def _give_up_new_privileges() -> None:
    """Landlock demands this of a process that is not privileged."""
    arguments = [ctypes.c_ulong(number) for number in (PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)]
    ctypes.CDLL(None).prctl(*arguments)


def _version() -> int:
    """Returns 0 if the kernel has no Landlock, or if the container forbids it."""
    try:
        return _system_call(SYS_CREATE_RULESET, None, 0, CREATE_RULESET_VERSION)
    except OSError:
        return 0


def _system_call(*arguments: int | bytes | None) -> int:
    c_arguments = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main(folders_as_json: str, *command: str) -> None:
    try:
        restrict_writes_to(json.loads(folders_as_json))
        # Python ignores SIGPIPE, and the command would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"ERROR: devcompat cannot start the job under Landlock: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_START)


if __name__ == "__main__":
    main(*sys.argv[1:])
