import itertools

import pytest

from pytest_devcompat.engine.triage.terms import separate

GRID = [
    {"stride_h": h, "stride_w": w, "width": width, "ceil_mode": ceil, "reduction": reduction}
    for h, w, width, ceil, reduction in itertools.product(
        (1, 2, 3), (1, 2, 3), (4, 15, 16, 17, 32), (False, True), ("mean", "sum", "none")
    )
]


def words(failing, passing):
    return sorted(map(str, separate(failing, passing)))


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda c: c["stride_h"] != c["stride_w"], ["the strides differ (stride_h != stride_w)"]),
        (lambda c: c["ceil_mode"] and c["width"] > 16, ["ceil_mode is true", "width >= 17"]),
        (lambda c: c["reduction"] != "none", ["reduction != none"]),
        (lambda c: c["width"] % 2, ["width is not a multiple of 2"]),
    ],
)
def test_the_rule_behind_the_failures_is_found(fails, expected):
    assert words([case for case in GRID if fails(case)], [case for case in GRID if not fails(case)]) == expected


def test_a_split_that_could_be_luck_gives_no_rule():
    assert words(GRID[:2], GRID[-2:]) == []
