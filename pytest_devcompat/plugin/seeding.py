"""The generator of the `rng` fixture."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest

from pytest_devcompat.plugin.reading import settings_of

_GENERATOR = pytest.StashKey[np.random.Generator]()


def generator_of(config: pytest.Config) -> np.random.Generator:
    return config.stash.setdefault(_GENERATOR, np.random.default_rng(0))


def reseed(item: pytest.Item, phase: str = "call") -> None:
    """By the test's name without its parameters, so that every device gets the same numbers."""
    name = zlib.crc32(f"{item.nodeid.partition('[')[0]} {phase}".encode())
    generator_of(item.config).bit_generator.state = np.random.PCG64([settings_of(item.config).seed, name]).state


@contextlib.contextmanager
def reseeding_each_example(item: pytest.Item) -> Iterator[None]:
    """Or Hypothesis could not bring a failure back."""
    handle = getattr(getattr(item, "obj", None), "hypothesis", None)
    if handle is None:
        yield
        return
    test = handle.inner_test

    @functools.wraps(test)
    def reseeded(*arguments: Any, **named: Any) -> Any:
        reseed(item)
        return test(*arguments, **named)

    handle.inner_test = reseeded
    try:
        yield
    finally:
        handle.inner_test = test
