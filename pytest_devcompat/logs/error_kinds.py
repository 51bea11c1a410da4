"""Tells what kind of trouble an error message reports, and which part of it is worth showing."""

from __future__ import annotations

import re
from functools import lru_cache

from pytest_devcompat.logs.signatures import Context, signature_of
from pytest_devcompat.privacy import hide_secrets

MACHINE_KINDS = ("out-of-memory", "device-fault", "missing-library", "driver-mismatch", "abi-mismatch")
LONGEST_MESSAGE = 600

_STACK_DUMP = re.compile(r"\n-{20,}\n- (C\+\+ Call Stack|The Traceback|Framework Unexpected|The Function Call)")
_LEADING_APOLOGY = re.compile(r"(?<=Error: )\s*-+\n- Framework Unexpected.*\n-+\n.*\n")
"""Where MindSpore starts with this, the cause comes after it."""
_NOISE = re.compile(r"\x1b\[[0-9;]*m|-{10,}|\(at [^()]*:\d+\)|-op\d+|\b0x[0-9a-f]{6,}|(?<=devcompat_case)_\d+_\d+")


@lru_cache(maxsize=1024)
def kind_of(message: str) -> str:
    """For an error that valid input has raised."""
    signature = signature_of(message, Context.in_probes)
    return signature.kind if signature else "other"


def essence(error: str) -> str:
    """One line, without stack dumps and without the details that change from run to run."""
    error = hide_secrets(error)  # before it is cut, which could leave half of one
    error = _STACK_DUMP.split(_LEADING_APOLOGY.sub("", error))[0]
    name = error.partition(":")[0]
    if "Error Message Summary:" in error:
        error = f"{name}: {error.rpartition('Error Message Summary:')[2]}"
    elif "In transformed code" in error or "In user code" in error:
        error = f"{name}: {re.split(r'(?m)^ *[A-Za-z]+Error: ', error)[-1]}"
    line = "".join(letter for letter in " ".join(_NOISE.sub("", error).split()) if letter.isprintable())
    return line if len(line) <= LONGEST_MESSAGE else line[: LONGEST_MESSAGE - 3] + "..."


def telling_line(log: str) -> str:
    """The line of a dead process's output that best says why it died; empty if none does."""
    lines = [line for line in log.splitlines() if line.strip()]
    for says_why in (
        lambda line: kind_of(line) in MACHINE_KINDS,
        re.compile(r"^\w*(Error|Exception)\b|\bE[A-Z0-9]\d{4}\b|Call .* failed|\(\): |corrupt|needs Python").search,
    ):
        for line in reversed(lines):
            if says_why(line):
                return essence(line)
    return ""
