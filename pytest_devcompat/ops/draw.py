"""Draws cases with Hypothesis. Without arguments it draws the stored cases again.

It runs as a process of its own, because what Hypothesis draws depends on which local modules are imported.
"""

from __future__ import annotations

import argparse
import itertools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import strategies as st

from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.choices import VECTOR_EDGES, Case, Choices
from pytest_devcompat.ops.record import Op, Variant

SURPLUS = 60
"""Hypothesis starts small and mutates what it has drawn. So we draw this many more cases, and pick among them."""
LARGEST_SEED = 2**16
MOST_CHOICES_IN_TRIPLES = 8
"""A case with more choices than this has too many triples to count, so only its pairs count."""

Combination = tuple[object, ...]
"""One, two or three choices with their values."""


@st.composite
def cases(draw: st.DrawFn, op: Op, variant: Variant) -> Case:
    """A strategy for the cases of a variant."""

    def draw_option(options: Sequence[Any]) -> Any:
        return options[draw(st.integers(0, len(options) - 1))]

    seed = draw(st.integers(0, LARGEST_SEED))
    choices = Choices({}, [variant.pins], draw=draw_option)
    op.call(choices, seed, op.dtypes[0])
    return {**choices.chosen, "seed": seed}


def draw_cases(op: Op, variant: Variant, seed: int, count: int) -> list[Case]:
    """The most varied cases come first, since the lower levels run only the first few. Reals and integers alternate."""
    pool = _draw_pool(op, variant, seed, count + SURPLUS)
    picked = _most_varied(pool, min(count, case_files.STORED_COUNT))
    unused = [case for case in pool if case not in picked]
    if not unused:
        # The variant has only a few different cases, so some must be repeated.
        unused = pool
    for position in range(count - len(picked)):
        picked.append(unused[position * len(unused) // count])
    data_kinds = itertools.cycle(("reals", "integers"))
    return [{**case, "data": kind} for case, kind in zip(picked, data_kinds, strict=False)]


def _draw_pool(op: Op, variant: Variant, seed: int, count: int) -> list[Case]:
    pool: list[Case] = []

    @hypothesis.seed(zlib.crc32(f"{seed} {op.name} {variant.name}".encode()))
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases(op, variant))
    def collect(case: Case) -> None:
        pool.append(case)

    collect()
    return pool


def _most_varied(pool: list[Case], count: int) -> list[Case]:
    """Picks cases that together have as many different combinations of choices as possible.

    Most faults need two or three things at once, such as ceil mode and padding. So each step takes the case that has
    the most combinations which no earlier case had. This is the greedy algorithm for a set cover.
    """
    names = _varying_names(pool) - {"seed", "data"}
    candidates = list(pool)
    uncovered = [_combinations(case, names) for case in candidates]
    picked: list[Case] = []
    while candidates and len(picked) < count:
        gains = [len(combinations) for combinations in uncovered]
        best = gains.index(max(gains))
        picked.append(candidates.pop(best))
        covered = uncovered.pop(best)
        uncovered = [combinations - covered for combinations in uncovered]
    return picked


def _varying_names(pool: list[Case]) -> set[str]:
    """The choices that do not have the same value in every case."""
    varying = set()
    for case in pool:
        for name in case.keys() | pool[0].keys():
            if case.get(name) != pool[0].get(name):
                varying.add(name)
    return varying


def _combinations(case: Case, names: set[str]) -> set[Combination]:
    """Each of these choices alone with its exact value, and each pair and triple of them with coarse values."""
    exact = [(name, value) for name, value in case.items() if name in names]
    coarse = [(name, _coarse(value)) for name, value in exact]
    combinations: set[Combination] = set(exact)
    combinations.update(itertools.combinations(coarse, 2))
    if len(coarse) <= MOST_CHOICES_IN_TRIPLES:
        combinations.update(itertools.combinations(coarse, 3))
    return combinations


def _coarse(value: Any) -> Any:
    """Sizes above 1 count only as small or large, or else nearly every pair of sizes would be a new one."""
    if type(value) is not int or value <= 1:
        return value
    return "small" if value < min(VECTOR_EDGES) else "large"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="globs; default: every op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=case_files.STORED_COUNT, help="cases for each variant")
    parser.add_argument("--into", type=Path, help="default: where the op's cases are stored")
    parser.add_argument("--after-stored", action="store_true", help="put the stored cases first")
    return parser


def main(command_line: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(command_line)
    for op in catalogue.matching(arguments.ops):
        stored_path = case_files.stored_path(op.name)
        stored: dict[str, list[Case]] = {}
        if arguments.after_stored and stored_path.exists():
            stored = case_files.read(case_files.STORED, op.name)
        by_variant = {}
        for variant in op.variants:
            first = stored.get(variant.name, [])
            drawn = draw_cases(op, variant, arguments.seed, arguments.count - len(first))
            by_variant[variant.name] = first + drawn
        case_files.write(arguments.into or stored_path.parent, op.name, by_variant)


if __name__ == "__main__":
    main()
