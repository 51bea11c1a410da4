"""Keeps names, home folders and secrets out of what is recorded."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
import socket

_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_FOLDERS = re.compile(r"(?<![\w.>/])(?:[A-Za-z]:[\\/]|~?/)(?:[^\s\\/:'\"(),]+[\\/]+)+")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")
# These are also plain words, and name nobody.
_COMMON_NAMES = frozenset({"root", "user", "admin", "test", "localhost", "paddle", "mindspore", "ascend", "python"})


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def scrub(text: str) -> str:
    """Cuts absolute paths down to their last part, and hides the user's and the host's name."""
    home = os.path.expanduser("~")
    if len(home) > 1:
        text = re.sub(re.escape(home) + r"(?!\w)", "~", text)
    text = _FOLDERS.sub(".../", _URL_LOGIN.sub("", text))
    names = {socket.gethostname(): "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    for name, placeholder in names.items():
        if len(name) > 2 and name.lower() not in _COMMON_NAMES:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", placeholder, text)
    return text
