"""Lists of names, as users type them and as we show them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_devcompat.grouping import unique

SHOWN_NAMES = 5

_ALIASES = {"paddlepaddle": "paddle", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_SEPARATORS = re.compile(r"[,\s\N{FULLWIDTH COMMA}]+")


def words_in(values: Iterable[str]) -> list[str]:
    """Splits the values of a repeatable option: `["FP16,float32", "float16"]` gives `["float16", "float32"]`."""
    words = []
    for value in values:
        for word in _SEPARATORS.split(value.lower()):
            if word:
                words.append(_ALIASES.get(word, word))
    return unique(words)


def listed(names: Iterable[object]) -> str:
    """The first few names with commas between them, and a count of the others."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:SHOWN_NAMES])
    if len(texts) > SHOWN_NAMES:
        return f"{shown} and {len(texts) - SHOWN_NAMES} more"
    return shown
