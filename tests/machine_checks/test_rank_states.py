"""Which rank is blamed, from journals and stacks as the ranks write them."""

import json

import pytest

from pytest_devcompat.machine_checks.rank_states import read_states, who_is_silent

IN_PADDLE = "/venv/site-packages/paddle/distributed/collective.py"
IN_USER_CODE = "/work/paddle.py"


def write_rank(folder, rank, stage, innermost_file=IN_PADDLE):
    news = [{"pid": 100 + rank, "rank": str(rank), "stage": "import"}, {"rank": rank}, {"stage": stage}]
    (folder / f"rank-{rank}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in news) + '{"stage": "do')
    frames = [f'(most recent call first):\n  File "{file}", line 1 in f\n' for file in ("/other.py", innermost_file)]
    (folder / f"rank-{rank}.stack").write_text("Thread " + "Current thread ".join(frames))


@pytest.mark.parametrize(
    ("ranks", "counts", "words"),
    [
        ([(0, "broadcast"), (1, "broadcast", IN_USER_CODE)], [2], "rank 1 fell silent at broadcast"),
        ([(0, "all_reduce"), (1, "broadcast")], [2], "rank 0 fell silent at all_reduce"),
        ([(0, "join"), (1, "join")], [2], "every rank waits in join, so the link between them is silent"),
        ([(0, "join")], [2], "only 1 of this machine's 2 ranks started: rank 0"),
        ([], [2, 1], "every rank here waits in join, so the silent one is node 1, or the network to it"),
        (
            [(0, "all_gather")],
            [1, 2],
            "every rank here waits in all_gather, so the silent one is rank 1, 2 on node 1, or the network to it",
        ),
    ],
)
def test_who_is_silent(tmp_path, ranks, counts, words):
    for rank in ranks:
        write_rank(tmp_path, *rank)
    assert who_is_silent(read_states(tmp_path), counts, 0, "paddle") == words


def test_ranks_are_listed_in_the_order_of_their_numbers(tmp_path):
    for rank in (10, 2, 1):
        write_rank(tmp_path, rank, "done")
    assert [state.rank for state in read_states(tmp_path)] == [1, 2, 10]
