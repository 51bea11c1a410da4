"""The programs that are the same in every framework. `program_text.py` copies them into the source text of a case."""

from __future__ import annotations

from typing import Any


def batch_of_step(x: Any, label: Any, crop_from: int | None, step: int) -> tuple[Any, Any]:
    """With `crop_from`, each step crops the images and their labels further, as multi-scale training does."""
    if crop_from is None:
        return x, label
    size = crop_from - step
    return x[:, :, :size, :size], label[:, :size, :size]
