"""Draws cases with Hypothesis. Without arguments it draws the stored cases again.

It runs as a process of its own, because what Hypothesis draws depends on which local modules are imported.
"""

from __future__ import annotations

import argparse
import itertools
import zlib
from pathlib import Path

import hypothesis
from hypothesis import strategies as st

from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.choices import Case, Choices
from pytest_devcompat.ops.fill import DATA_KINDS
from pytest_devcompat.ops.record import Op, Variant

SURPLUS = 60
"""Hypothesis starts small and mutates what it has drawn, so the cases are picked from a longer run."""
MOST_CHOICES_IN_TRIPLES = 8


@st.composite
def cases(draw: st.DrawFn, op: Op, variant: Variant) -> Case:
    """A strategy for the cases of a variant."""
    seed = draw(st.integers(0, 2**16))
    choices = Choices({}, [variant.pins], draw=lambda options: options[draw(st.integers(0, len(options) - 1))])
    op.call(choices, seed, op.dtypes[0])
    return {**choices.chosen, "seed": seed}


def draw_cases(op: Op, variant: Variant, seed: int, count: int) -> list[Case]:
    drawn: list[Case] = []

    @hypothesis.seed(zlib.crc32(f"{seed} {op.name} {variant.name}".encode()))
    @hypothesis.settings(
        max_examples=count + SURPLUS,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases(op, variant))
    def collect(case: Case) -> None:
        drawn.append(case)

    collect()
    varied = _most_varied(drawn, min(count, case_files.STORED_COUNT))
    rest = [case for case in drawn if case not in varied] or drawn
    ordered = varied + [rest[place * len(rest) // count] for place in range(count - len(varied))]
    return [{**case, "data": DATA_KINDS[(position + 1) % 2]} for position, case in enumerate(ordered)]


def _most_varied(pool: list[Case], count: int) -> list[Case]:
    """Takes, one at a time, the case that adds the most combinations of choices, since faults hide in those."""
    varying = {name for case in pool for name, value in case.items() if pool[0].get(name) != value}
    varying |= {name for case in pool for name in pool[0].keys() - case.keys()}
    unmet = [(case, _combinations(case, varying - {"seed", "data"})) for case in pool]
    chosen = []
    for _ in range(min(count, len(pool))):
        case, met = unmet.pop(max(range(len(unmet)), key=lambda place: len(unmet[place][1])))
        chosen.append(case)
        unmet = [(other, combinations - met) for other, combinations in unmet]
    return chosen


def _combinations(case: Case, names: set[str]) -> set[tuple[object, ...]]:
    """Each choice, and each two and three of them, in which a size counts only as 1, small or large."""
    varying = [(name, value) for name, value in case.items() if name in names]
    coarse = [(name, (min(value, 2) + (value > 14)) if type(value) is int else value) for name, value in varying]
    triples = itertools.combinations(coarse, 3) if len(coarse) <= MOST_CHOICES_IN_TRIPLES else ()
    return {*varying, *itertools.combinations(coarse, 2), *triples}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="globs; default: every op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=case_files.STORED_COUNT, help="cases for each variant")
    parser.add_argument("--into", type=Path, help="default: where the op's cases are stored")
    parser.add_argument("--after-stored", action="store_true", help="put the stored cases first")
    arguments = parser.parse_args()
    for op in catalogue.matching(arguments.ops):
        has_stored = arguments.after_stored and case_files.stored_path(op.name).exists()
        stored = case_files.read(case_files.STORED, op.name) if has_stored else {}
        by_variant = {}
        for variant in op.variants:
            first = stored.get(variant.name, [])
            by_variant[variant.name] = first + draw_cases(op, variant, arguments.seed, arguments.count - len(first))
        case_files.write(arguments.into or case_files.stored_path(op.name).parent, op.name, by_variant)


if __name__ == "__main__":
    main()
