"""Draws cases with Hypothesis. Without arguments it draws the stored cases again.

It runs as a process of its own, because what Hypothesis draws depends on which local modules are imported.
"""

from __future__ import annotations

import argparse
import zlib
from pathlib import Path

import hypothesis
from hypothesis import strategies as st

from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.choices import Case, Choices
from pytest_devcompat.ops.fill import DATA_KINDS
from pytest_devcompat.ops.record import Op, Variant

SURPLUS = 60
"""Hypothesis starts small and mutates what it has drawn, so a short run is thinned out from a longer one."""


@st.composite
def cases(draw: st.DrawFn, op: Op, variant: Variant) -> Case:
    """A strategy for the cases of a variant."""
    seed = draw(st.integers(0, 2**16))
    choices = Choices({}, [variant.pins], draw=lambda options: options[draw(st.integers(0, len(options) - 1))])
    op.call(choices, seed, "float32")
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
    spaced = [drawn[position * len(drawn) // count] for position in range(count)]
    # The simplest case comes first from Hypothesis. Third, it leaves the two places of a compiled cell to better ones.
    ordered = [*spaced[:-3:-1], *spaced[:-2]]
    return [{**case, "data": DATA_KINDS[(position + 1) % 2]} for position, case in enumerate(ordered)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="globs; default: every op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=case_files.STORED_COUNT, help="cases for each variant")
    parser.add_argument("--into", type=Path, default=case_files.STORED)
    parser.add_argument("--after-stored", action="store_true", help="put the stored cases first")
    arguments = parser.parse_args()
    for op in catalogue.matching(arguments.ops):
        stored = case_files.read(case_files.STORED, op.name) if arguments.after_stored else {}
        by_variant = {}
        for variant in op.variants:
            first = stored.get(variant.name, [])
            by_variant[variant.name] = first + draw_cases(op, variant, arguments.seed, arguments.count - len(first))
        case_files.write(arguments.into, op.name, by_variant)


if __name__ == "__main__":
    main()
