"""Seeds the generator of the `rng` fixture. There is one generator for the whole run, which is reset for each test."""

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
    """The seed comes from the test's name without its parameters, so that every device gets the same numbers."""
    test_name = item.nodeid.partition("[")[0]
    test_seed = zlib.crc32(f"{test_name} {phase}".encode())
    run_seed = settings_of(item.config).seed
    generator_of(item.config).bit_generator.state = np.random.PCG64([run_seed, test_seed]).state


@contextlib.contextmanager
def reseeding_each_example(item: pytest.Item) -> Iterator[None]:
    """Each example of a `@given` test gets the same numbers. Otherwise Hypothesis could not repeat a failure."""
    function = getattr(item, "obj", None)
    handle = getattr(function, "hypothesis", None)
    if handle is None:
        yield
        return
    test = handle.inner_test

    @functools.wraps(test)
    def reseeded(*args: Any, **kwargs: Any) -> Any:
        reseed(item)
        return test(*args, **kwargs)

    handle.inner_test = reseeded
    try:
        yield
    finally:
        handle.inner_test = test
