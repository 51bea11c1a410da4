"""The one scrubber. `hide_secrets` serves all that we print or write, and `scrub` what is recorded to be shared."""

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

from pytest_devcompat.variables import current_variables

HIDDEN = "<secret>"
LONGEST_UNENDED_LINE = 1 << 20

_CUE_WORDS = r"key|token|secret|pass|pwd|credential|auth|cookie|sig|dsn|webhook"
_CUE = rf"{_CUE_WORDS}|(?<![a-z])[as]k(?![a-z])"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURELY_SECRET = re.compile(
    r"passw(or)?d|passphrase|secret|credential|cookie|authorization"
    r"|(access|api|app|auth|license|private|subscription)key"
    r"|(access|api|auth|bearer|github|hf|hub|private|refresh|session)token(?!s|iz)"
)
_MAYBE_SECRET = re.compile(r"\w*token|key|auth|pass|pwd|ak|sk|sig|signature|dsn|webhook")
"""Also words of ordinary messages, as in `pad_token=eos` and `Missing key: bias`."""
_ABOUT_A_SECRET = re.compile(r"count|dim|dir|error|exception|file|folder|ids|len|length|limit|mode|name|path|size|type")
"""A name that ends in one of these, such as HF_TOKEN_PATH or KeyError, holds no secret itself."""

_NAMED_VALUE = re.compile(
    rf"""
    (?: (?P<in_url>[?&]) | (?<![\w.-])(?P<lead>--?)? )
    (?P<name>[\w.-]{{0,40}}? (?:{_CUE}) [\w.-]{{0,40}})
    (?P<separator> \\?["']?\ *[=:](?![=:])\ * | (?(lead)(?:\ +|["'],\ (?=["']))(?!-)|(?!)) )
    (?:(?:bearer|basic|token)\ +)?
    (?: "(?P<double>[^"\n]+)" | '(?P<single>[^'\n]+)' | (?:\\")?(?P<bare>(?:[^\s"'\\&,;)]|[&,;)](?![\s"')]|$|\w+=))+) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CUE_BEFORE_A_VALUE = re.compile(rf"(?:{_CUE_WORDS}|ak|sk)[\w.-]{{0,40}}\\?[\"']? *[=:]")
_CUE_IN_AN_OPTION = re.compile(rf"-[\w.-]{{0,41}}?(?:{_CUE_WORDS}|ak|sk)")
_CODE_WORD = re.compile(r"(?=.*[A-Za-z])[\w+/=-]{8,}")
_ISSUED_SECRET = re.compile(
    r"(?<![\w-])(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|LTAI\w{12,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
)
"""The forms in which well-known services issue them."""
_HAS_ISSUED_CUE = re.compile(r"hf_|sk-|gh[pousr]_|github_|glpat|xox|A[KS]IA|LTAI|eyJ|Bearer|-----B")
_URL_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@\"']*:(?!\d+/)[^\s\"']{0,200}|[^\s/\"']{1,200})@(?=[\w\[])")

_FOLDERS = re.compile(r"(?<![\w.>/])(?:[A-Za-z]:[\\/]|~?/)(?:[^\s\\/:'\"(),]+[\\/]+)+")
# These are also plain words, and name nobody.
_COMMON_NAMES = frozenset(
    {"root", "user", "admin", "test", "localhost", "paddle", "mindspore", "tensorflow", "ascend", "python", "password"}
)


def is_secret(name: str) -> bool:
    """Whether a variable or an option with this name holds a secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return False
    return _is_surely_secret(name) or any(map(_MAYBE_SECRET.fullmatch, words))


class Scrubber:
    """Hides the secrets of an environment and a command line wherever they show, and others by their form."""

    def __init__(self, variables: Iterable[tuple[str, str]], arguments: Sequence[str]) -> None:
        values = set(_secrets_among([*variables, *_named_arguments(arguments)]))
        spellings = {spelling for value in values for spelling in _spellings(value)}
        # The longest come first, since one secret may start with another.
        patterns = [_pattern_of(spelling) for spelling in sorted(spellings, key=len, reverse=True)]
        self._known = re.compile("|".join(patterns)) if patterns else None
        self._hide_again = lru_cache(maxsize=4096)(self.hide)

    def hide(self, text: str) -> str:
        if "://" in text:
            text = _URL_LOGIN.sub("", text)
        if self._known:
            text = self._known.sub(HIDDEN, text)
        if _HAS_ISSUED_CUE.search(text):
            text = _ISSUED_SECRET.sub(HIDDEN, text)
        if _may_name_a_secret(text):
            text = _NAMED_VALUE.sub(_without_value, text)
        return text

    def hide_in(self, value: Any) -> Any:
        """In each string of a value that is about to be written as JSON."""
        if isinstance(value, str):
            return self._hide_again(value)
        if isinstance(value, dict):
            return {key: self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide_in(item) for item in value]
        return value

    def hide_in_bytes(self, content: bytes) -> bytes:
        """Bytes that are no UTF-8 stay as they are."""
        return self.hide(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@cache
def scrubber() -> Scrubber:
    """That of this process."""
    return Scrubber(current_variables().items(), sys.argv)


def hide_secrets(text: str) -> str:
    return scrubber().hide(text)


def scrub(text: str) -> str:
    """Also cuts absolute paths down to their last part, and hides the user's and the host's name."""
    text = hide_secrets(text)
    home = os.path.expanduser("~")
    if len(home) > 1:
        text = re.sub(re.escape(home) + r"(?!\w)", "~", text)
    text = _FOLDERS.sub(".../", text)
    names = {socket.gethostname(): "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    for name, placeholder in names.items():
        if len(name) > 2 and name.lower() not in _COMMON_NAMES:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", placeholder, text)
    return text


def hide_in_command(command: Sequence[str]) -> list[str]:
    """Word by word, since `--password` and its value are two words, and quoting them would change the value."""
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
        self._unended = b""

    def feed(self, block: bytes) -> bytes:
        block = self._unended + block
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        if len(block) - end > LONGEST_UNENDED_LINE:
            end = len(block)
        self._unended = block[end:]
        return self._scrubber.hide_in_bytes(block[:end])

    def flush(self) -> bytes:
        rest, self._unended = self._unended, b""
        return self._scrubber.hide_in_bytes(rest)


class FilteredStream:
    """For stderr, to which argparse, pytest and Python's tracebacks write by themselves."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(hide_secrets(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _may_name_a_secret(text: str) -> bool:
    """Ten times as quick as looking for a named value, which counts in a matrix with 100,000 messages."""
    lower_case = text.casefold()
    return bool(_CUE_BEFORE_A_VALUE.search(lower_case) or _CUE_IN_AN_OPTION.search(lower_case))


def _is_surely_secret(name: str) -> bool:
    return bool(_SURELY_SECRET.search(re.sub(r"[^a-z]", "", name.lower())))


def _named_arguments(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word as a name and a value: from `name=value`, or from the option before it, or with no name."""
    previous = ""
    for word in arguments:
        follows_option = bool(re.fullmatch(r"--?[\w.-]+", previous)) and not word.startswith("-")
        assignment = re.fullmatch(r"(?s)((?:--?[\w.-]+=)?[\w.-]+?)=(?!=)(.*)", word)
        if follows_option and is_secret(previous):
            yield previous, word
        elif assignment:
            yield assignment[1], assignment[2]
        else:
            yield "", word
        previous = word


def _secrets_among(named_values: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in named_values:
        is_a_path = os.path.isabs(value) and os.path.exists(value)
        if is_secret(name) and not is_a_path:
            yield value
            yield from value.splitlines()
        for login in _URL_LOGIN.findall(value):
            user, _, password = login.removesuffix("@").partition(":")
            yield urllib.parse.unquote(password or user)
            yield password
        for match in _NAMED_VALUE.finditer(value):
            if _holds_a_secret(match):
                yield match[match.lastgroup or 0]


def _spellings(secret: str) -> set[str]:
    """As it is, and as a URL, JSON or Python would show it. None for a value such as `true`, which is everywhere."""
    secret = secret.strip()
    if len(secret) < 4 or re.fullmatch(r"[a-z]{,7}|True|False|None|[0-9.]{,5}", secret) or secret in _COMMON_NAMES:
        return set()
    return {secret, urllib.parse.quote(secret, safe=""), json.dumps(secret)[1:-1], repr(secret)[1:-1]}


def _pattern_of(secret: str) -> str:
    """A short secret may be a part of an innocent word or number."""
    if len(secret) >= 8:
        return re.escape(secret)
    return rf"(?<![A-Za-z0-9.]){re.escape(secret)}(?![A-Za-z0-9])"


def _holds_a_secret(match: re.Match[str]) -> bool:
    name, value = match["name"], match[match.lastgroup or 0]
    if not is_secret(name) or value.rstrip(".") == HIDDEN:
        return False
    if match["lead"] or match["in_url"] or _is_surely_secret(name) or (name.isupper() and "_" in name):
        return True
    if name.lower() in ("key", "pass", "sig", "signature"):
        return False
    is_prose = value.isalpha() and match["separator"].endswith(": ") and match.lastgroup == "bare"
    return bool(_CODE_WORD.fullmatch(value)) and not is_prose


def _without_value(match: re.Match[str]) -> str:
    start, end = match.span(match.lastgroup or 0)
    before, value, after = match.string[match.start() : start], match.string[start:end], match.string[end : match.end()]
    if _holds_a_secret(match):
        return before + HIDDEN + after
    # The value may hold a pair of its own, as in `KeyError: password=...`.
    return before + _NAMED_VALUE.sub(_without_value, value[:1000]) + value[1000:] + after
