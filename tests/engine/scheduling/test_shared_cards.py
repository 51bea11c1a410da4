"""Identical cards share one queue, on the emulated npu."""

import pytest
from runs import OWN_VARIANTS, run_pytest

SOFTMAX = (
    *OWN_VARIANTS,
    "--device=npu",
    "--devcompat-framework=paddle",
    "--devcompat-op=softmax",
    "--devcompat-mode=eager",
)
SLOW_FIRST_CARD = "softmax compile=0.02 card=0"
"""With this, the other cards are sure to get some of the first card's jobs."""


def card_of(cell):
    return cell["target"][-5:]


def test_cards_share_the_work_and_a_fault_of_the_kernel_shows_on_two(tmp_path, npu):
    environment = npu(f"softmax_grad scale=2 dtype=float64;{SLOW_FIRST_CARD}", tmp_path, EMULATED_CARDS=3)
    run = run_pytest(tmp_path / "run", *SOFTMAX, environment=environment)
    wrong = run.findings(verdict="wrong", known=None)
    assert {(card_of(finding), finding["dtype"]) for finding in wrong} == {("npu:0", "float64")}
    assert {finding["other_card"]["result"] for finding in wrong} == {"same"}
    assert {cell.get("ran_on") for cell in run.cells()} == {None, "npu:1", "npu:2"}
    assert {user for card in "012" for user in (tmp_path / f"users{card}").read_text().split()} == {"alone"}


@pytest.mark.slow
def test_a_bad_card_is_blamed_for_what_it_gets_wrong_in_the_job_of_another(tmp_path, npu):
    """Smoke has no float64, so the fault shows only in the jobs that the second card takes over."""
    run = run_pytest(tmp_path, *SOFTMAX, environment=npu(f"softmax scale=2 dtype=float64 card=1;{SLOW_FIRST_CARD}"))
    wrong = run.findings(verdict="wrong", known=None)
    assert (run.status, {card_of(finding) for finding in wrong}) == (1, {"npu:1"})
    assert all(finding["other_card"] == {"device": "npu:0", "result": "passes"} for finding in wrong)
    of_good_card = [cell for cell in run.cells(dtype="float64", variant="any_axis") if card_of(cell) == "npu:0"]
    assert [cell["verdict"] for cell in of_good_card] == ["pass", "pass"]
    assert "npu:1" in run.summary
