"""Keeps secrets and personal details out of our output.

`hide_secrets` is for everything that we print or write. `scrub` is for what is recorded to be shared, such as a matrix:
it also removes folders, the user's name and the host's name.
"""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import re
import socket
import sys
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, TextIO

from pytest_devcompat import secret_patterns
from pytest_devcompat.secret_patterns import HIDDEN, is_secret
from pytest_devcompat.variables import current_variables

LONGEST_UNENDED_LINE = 1 << 20
SHORTEST_SECRET = 4
SHORTEST_DISTINCT_SECRET = 8
"""A shorter secret may be a part of an innocent word or number, so it is hidden only where it stands alone."""
SHORTEST_PERSONAL_NAME = 3

_FOLDERS = re.compile(r"(?<![\w.>/])(?:[A-Za-z]:[\\/]|~?/)(?:[^\s\\/:'\"(),]+[\\/]+)+")
"""An absolute path, up to its last separator."""
_OPTION = re.compile(r"--?[\w.-]+")
_ASSIGNMENT = re.compile(r"(?s)(?P<name>(?:--?[\w.-]+=)?[\w.-]+?)=(?!=)(?P<value>.*)")
"""It matches `name=value`, `--name=value` and `--option=name=value`."""
_EVERYDAY_VALUE = re.compile(r"[a-z]{,7}|True|False|None|[0-9.]{,5}")
_COMMON_NAMES = frozenset(
    {"root", "user", "admin", "test", "localhost", "paddle", "mindspore", "tensorflow", "ascend", "python", "password"}
)
"""These are ordinary words too, and identify nobody."""


class Scrubber:
    """Hides the secrets of an environment and a command line wherever they show, and others by their name or form."""

    def __init__(self, variables: Iterable[tuple[str, str]], arguments: Sequence[str]) -> None:
        spellings = set()
        for name, value in [*variables, *_named_arguments(arguments)]:
            for secret in _secrets_in(name, value):
                spellings |= _spellings(secret)
        # The longest come first, since one secret may start with another.
        patterns = [_pattern_of(spelling) for spelling in sorted(spellings, key=len, reverse=True)]
        self._known_secrets = re.compile("|".join(patterns)) if patterns else None
        self._hide_cached = lru_cache(maxsize=4096)(self.hide)

    def hide(self, text: str) -> str:
        text = secret_patterns.remove_url_logins(text)
        if self._known_secrets:
            text = self._known_secrets.sub(HIDDEN, text)
        text = secret_patterns.hide_issued_secrets(text)
        return secret_patterns.hide_named_secrets(text)

    def hide_in(self, value: Any) -> Any:
        """Hides secrets in each string of a value that is about to be written as JSON."""
        if isinstance(value, str):
            return self._hide_cached(value)
        if isinstance(value, dict):
            return {key: self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide_in(item) for item in value]
        return value

    def hide_in_bytes(self, content: bytes) -> bytes:
        """Bytes that are not UTF-8 stay as they are."""
        text = content.decode(errors="surrogateescape")
        return self.hide(text).encode(errors="surrogateescape")


@cache
def scrubber() -> Scrubber:
    """The scrubber for this process's environment and command line."""
    return Scrubber(current_variables().items(), sys.argv)


def hide_secrets(text: str) -> str:
    return scrubber().hide(text)


def scrub(text: str) -> str:
    """Hides secrets, cuts absolute paths down to their last part, and hides the user's and the host's name."""
    text = hide_secrets(text)
    home = os.path.expanduser("~")
    # A container's user may have `/` as the home folder.
    if len(home) > 1 and home in text:
        text = re.sub(re.escape(home) + r"(?!\w)", "~", text)
    text = _FOLDERS.sub(".../", text)
    for name, placeholder in _personal_names().items():
        if name in text and len(name) >= SHORTEST_PERSONAL_NAME and name.lower() not in _COMMON_NAMES:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", placeholder, text)
    return text


def hide_in_command(command: Sequence[str]) -> list[str]:
    """Hides secrets in each word. Joining the words first would add quotes, and so change the values."""
    hidden = []
    for word, (name, value) in zip(command, _named_arguments(command), strict=True):
        if is_secret(name) and value:
            word = word.removesuffix(value) + HIDDEN
        hidden.append(hide_secrets(word))
    return hidden


class OutputFilter:
    """Hides secrets in output that comes in blocks. It holds back an unended line, which may end in half a secret."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._unended_line = b""

    def feed(self, block: bytes) -> bytes:
        block = self._unended_line + block
        end_of_lines = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        if len(block) - end_of_lines > LONGEST_UNENDED_LINE:
            end_of_lines = len(block)
        self._unended_line = block[end_of_lines:]
        return self._scrubber.hide_in_bytes(block[:end_of_lines])

    def flush(self) -> bytes:
        rest = self._unended_line
        self._unended_line = b""
        return self._scrubber.hide_in_bytes(rest)


class FilteredStream:
    """Takes the place of stderr, to which argparse, pytest and Python's tracebacks write without asking us."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(hide_secrets(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _personal_names() -> dict[str, str]:
    """The host's and the user's name, each with what takes its place."""
    names = {socket.gethostname(): "<host>"}
    # A container's user may have no name.
    with contextlib.suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    return names


def _named_arguments(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields a name and a value for each word. The name is empty if the word has none.

    `--password=x` and the `x` of `--password x` both give ("--password", "x").
    """
    previous = ""
    for word in arguments:
        follows_secret_option = bool(_OPTION.fullmatch(previous)) and is_secret(previous)
        assignment = _ASSIGNMENT.fullmatch(word)
        if follows_secret_option and not word.startswith("-"):
            yield previous, word
        elif assignment:
            yield assignment["name"], assignment["value"]
        else:
            yield "", word
        previous = word


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """The secrets of one variable or option. One with an innocent name may hold some too, such as a proxy's URL."""
    is_path = os.path.isabs(value) and os.path.exists(value)
    if is_secret(name) and not is_path:
        yield value
        yield from value.splitlines()
    for login in secret_patterns.url_logins_in(value):
        user, _, password = login.partition(":")
        if password:
            yield password
            yield urllib.parse.unquote(password)
        else:
            # A login without a password is a token.
            yield urllib.parse.unquote(user)
    yield from secret_patterns.named_secrets_in(value)


def _spellings(secret: str) -> set[str]:
    """The secret as it is, and as a URL, JSON or Python would show it.

    A value such as `true` gets no spelling, because hiding it everywhere would ruin ordinary messages.
    """
    secret = secret.strip()
    if len(secret) < SHORTEST_SECRET or _EVERYDAY_VALUE.fullmatch(secret) or secret in _COMMON_NAMES:
        return set()
    in_url = urllib.parse.quote(secret, safe="")
    in_json = json.dumps(secret)[1:-1]
    in_python = repr(secret)[1:-1]
    return {secret, in_url, in_json, in_python}


def _pattern_of(secret: str) -> str:
    if len(secret) >= SHORTEST_DISTINCT_SECRET:
        return re.escape(secret)
    return rf"(?<![A-Za-z0-9.]){re.escape(secret)}(?![A-Za-z0-9])"
