"""Lists of names, as users type them and as we show them."""

from __future__ import annotations

import re
from collections.abc import Iterable

SHOWN_NAMES = 5
_ALIASES = {"paddlepaddle": "paddle", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


def words_in(values: Iterable[str]) -> list[str]:
    """In small letters, and each once."""
    words = (word for value in values for word in re.split(r"[,\s\uff0c]+", value.lower()) if word)
    return list(dict.fromkeys(_ALIASES.get(word, word) for word in words))


def listed(names: Iterable[object]) -> str:
    names = list(names)
    shown = ", ".join(map(str, names[:SHOWN_NAMES]))
    return f"{shown} and {len(names) - SHOWN_NAMES} more" if len(names) > SHOWN_NAMES else shown
