"""Reads one line of a log: is it an error, a warning that matters, or a claim of success?"""

from __future__ import annotations

import builtins
import re
from dataclasses import dataclass

from pytest_devcompat.logs.sieve import Line
from pytest_devcompat.logs.signatures import Context, Signature, line_pattern, signature_of, unknown

_BUILT_IN = "|".join(name for name in dir(builtins) if name.endswith(("Error", "Interrupt")))
_NO_NUMBER = r"(?! *[-+]?(\d[\d.e+-]*|nan|inf)%?( |,|$))"
"""`MeanSquaredError: 0.2` is a metric."""
_EXCEPTION = re.compile(
    rf"(?<![\w'\"])(?:{_BUILT_IN})(?::|$)|\b[A-Za-z]\w*(?:Error|Exception|EnforceNotMet):(?!:){_NO_NUMBER}"
    rf"|(?:^ *|[\]:] )(?:Error|Exception):{_NO_NUMBER}|\bwhat\(\): "
    r"|\((?:InvalidArgument|NotFound|OutOfRange|ResourceExhausted|PreconditionNotMet|Unimplemented|Fatal|External)\) "
)
_LEVEL = re.compile(
    r"(?P<error>(?<![\w=/'\"-])(?:ERROR|FATAL|CRITICAL)(?=[\]:|]| +[-|\[\d]| +[A-Z]?[a-z])"
    rf"(?!: *\d[\d.]*%?(?: |,|$))|\b[EF]\d{{4}} \d\d:\d\d|: [EF] \w+/|(?:^ *|[\]:] )(?:fatal )?error:{_NO_NUMBER}"
    r"|\bE[A-Z0-9]\d{4}[:)](?! *(?:loss|\d+\.\d))|Check failed|Assertion .{1,200} failed"
    r"|\bCall \w+\(.{0,200} failed|\b(?:CUDA|Cuda|cuda|CUDNN|Cudnn|ACL) (?:runtime )?[Ee]rror ?[:,(])"
    r"|(?P<mild>\b(?:WARN(?:ING)?|INFO|DEBUG|EVENT)\b(?<!NCCL WARN)|Warning\b|\b[IW]\d{4} \d\d:\d\d|: [IW] \w+/)"
)
_SOURCE_CODE = re.compile(
    r'File "[^"]*", line \d|(?:^|[\]:|>]|\d) {2,}(?:raise|assert|except|if|elif|return|def|class|import|from|#) '
    r"|\b(?:warnings\.warn|logg\w+\.\w+|print)\(|^\W*\d+ +(?:0x|[\w:]+::)"
)
_RANK = re.compile(r"(?:\brank|\bworker(?:log)?|RankID)[ _:=.\[-]{0,2}(\d+)", re.IGNORECASE)


@dataclass
class Event:
    signature: Signature
    line: Line
    is_warning: bool
    is_raised: bool
    """An exception, and not only a line that a logger has marked as an error."""
    last_number: int = 0
    repeats: int = 1
    claim: Line | None = None
    """A later line that says that all went well."""

    @property
    def rank(self) -> int | None:
        match = _RANK.search(self.line.text[:80])
        return int(match[1]) if match else None


def event_in(line: Line, is_detail: bool) -> Event | None:
    """`is_detail` is for a line so soon after an exception that it may be a part of its message."""
    text = line.text.rstrip()
    exception, level = _EXCEPTION.search(text), _LEVEL.search(text)
    is_mild = bool(line.is_whole and level and level["mild"] and not (exception and exception.start() < level.start()))
    if is_mild:  # a launcher may pass a rank's traceback on through its own logger
        context = Context.plain if exception else Context.anywhere
    else:
        context = Context.in_errors if exception or (level and level["error"]) else Context.plain
    signature = signature_of(text, Context.in_errors if is_detail and not is_mild else context)
    signature = signature or (unknown() if context == Context.in_errors else None)
    if not signature or _is_harmless(text, line.is_whole, exception):
        return None
    is_warning = is_mild or (signature.only_warns and not exception)
    return Event(signature, line, is_warning, is_raised=bool(exception), last_number=line.number)


def _is_harmless(text: str, is_whole: bool, exception: re.Match[str] | None) -> bool:
    """What follows an exception's name is its message, and cannot excuse it."""
    before = text[: exception.start()] if exception else text
    return bool(line_pattern("harmless").search(before) or (is_whole and _SOURCE_CODE.search(before)))
