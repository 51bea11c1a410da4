"""Decides whether one line of a log is an error, a warning that matters, or neither."""

from __future__ import annotations

import builtins
import re
from dataclasses import dataclass

from pytest_devcompat.logs.prefilter import Line
from pytest_devcompat.logs.signatures import Context, Signature, line_patterns, signature_of, unknown_signature

RANK_PREFIX_LENGTH = 80
"""A launcher puts the rank at the start of a line. A rank that is named later belongs to the message."""

_BUILT_IN_EXCEPTIONS = "|".join(name for name in dir(builtins) if name.endswith(("Error", "Interrupt")))
_NO_NUMBER = r"(?! *[-+]?(\d[\d.e+-]*|nan|inf)%?( |,|$))"
"""If only a number follows the name, the line reports a metric, as in `MeanSquaredError: 0.2`."""
_EXCEPTION = re.compile(
    rf"(?<![\w'\"])(?:{_BUILT_IN_EXCEPTIONS})(?::|$)"
    rf"|\b[A-Za-z]\w*(?:Error|Exception|EnforceNotMet):(?!:){_NO_NUMBER}"
    rf"|(?:^ *|[\]:] )(?:Error|Exception):{_NO_NUMBER}"
    r"|\bwhat\(\): "  # an uncaught exception in C++
    r"|\((?:InvalidArgument|NotFound|OutOfRange|ResourceExhausted|PreconditionNotMet|Unimplemented|Fatal|External)\) "
)
_ERROR_MARK = (
    # A logger's level, unless it is the name of a metric, as in `ERROR: 0.2`.
    r"(?<![\w=/'\"-])(?:ERROR|FATAL|CRITICAL)(?=[\]:|]| +[-|\[\d]| +[A-Z]?[a-z])(?!: *\d[\d.]*%?(?: |,|$))"
    r"|\b[EF]\d{4} \d\d:\d\d"  # glog, as in `E0304 10:11`
    r"|: [EF] \w+/"  # TensorFlow, as in `: E tensorflow/`
    rf"|(?:^ *|[\]:] )(?:fatal )?error:{_NO_NUMBER}"  # a compiler
    r"|\bE[A-Z0-9]\d{4}[:)](?! *(?:loss|\d+\.\d))"  # CANN, as in `EZ1001:`, but not the number of an epoch
    r"|Check failed|Assertion .{1,200} failed|\bCall \w+\(.{0,200} failed"
    r"|\b(?:CUDA|Cuda|cuda|CUDNN|Cudnn|ACL) (?:runtime )?[Ee]rror ?[:,(]"
)
_MILD_MARK = (
    r"\b(?:WARN(?:ING)?|INFO|DEBUG|EVENT)\b(?<!NCCL WARN)"  # NCCL marks its errors as warnings
    r"|Warning\b|\b[IW]\d{4} \d\d:\d\d|: [IW] \w+/"
)
_LEVEL = re.compile(f"(?P<error>{_ERROR_MARK})|(?P<mild>{_MILD_MARK})")
"""The first mark in a line is its level."""
_SOURCE_CODE = re.compile(
    r'File "[^"]*", line \d'
    r"|(?:^|[\]:|>]|\d) {2,}(?:raise|assert|except|if|elif|return|def|class|import|from|#) "
    r"|\b(?:warnings\.warn|logg\w+\.\w+|print)\("
    r"|^\W*\d+ +(?:0x|[\w:]+::)"  # a frame of a native stack
)
"""A traceback quotes source code, which may mention errors that did not happen."""
_RANK = re.compile(r"(?:\brank|\bworker(?:log)?|RankID)[ _:=.\[-]{0,2}(\d+)", re.IGNORECASE)


@dataclass
class Event:
    """The first line of a family of errors or warnings."""

    signature: Signature
    line: Line
    is_warning: bool
    is_raised: bool
    """True for an exception, and False for a line that a logger has only marked as an error."""
    last_line_number: int
    """Where the family was last seen."""
    repeats: int = 1
    false_success: Line | None = None
    """A later line that says that all went well."""

    @property
    def is_fatal(self) -> bool:
        """False for a warning, and for an unknown line that a logger has only marked as an error."""
        if self.is_warning:
            return False
        return self.is_raised or not self.signature.is_unknown

    @property
    def rank(self) -> int | None:
        match = _RANK.search(self.line.text[:RANK_PREFIX_LENGTH])
        return int(match[1]) if match else None


def event_in(line: Line, follows_exception: bool) -> Event | None:
    """`follows_exception` says that the line comes so soon after an exception that it may be a part of its message."""
    text = line.text.rstrip()
    exception = _EXCEPTION.search(text)
    level = _LEVEL.search(text)
    is_mild = line.is_whole and _is_marked_as_mild(level, exception)

    if is_mild:
        # A launcher may pass a rank's traceback on through its own logger, at the level INFO.
        signature = signature_of(text, Context.PLAIN if exception else Context.ANYWHERE)
    elif exception or (level and level["error"]):
        signature = signature_of(text, Context.IN_ERRORS) or unknown_signature()
    else:
        signature = signature_of(text, Context.IN_ERRORS if follows_exception else Context.PLAIN)

    if signature is None or _is_harmless(text, line.is_whole, exception):
        return None
    is_warning = is_mild or (signature.only_warns and not exception)
    return Event(signature, line, is_warning, is_raised=bool(exception), last_line_number=line.number)


def _is_marked_as_mild(level: re.Match[str] | None, exception: re.Match[str] | None) -> bool:
    """A mark that comes after an exception's name is only a word of the message."""
    if level is None or not level["mild"]:
        return False
    return exception is None or level.start() <= exception.start()


def _is_harmless(text: str, is_whole: bool, exception: re.Match[str] | None) -> bool:
    """Only the text before an exception's name counts, since no message can make an exception harmless."""
    if exception:
        text = text[: exception.start()]
    if line_patterns().harmless.search(text):
        return True
    return is_whole and bool(_SOURCE_CODE.search(text))
