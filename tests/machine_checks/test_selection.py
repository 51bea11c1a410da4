"""The machine suites under pytest."""

import json

import pytest
from runs import PADDLE_CPU, run_pytest, with_paddle_patched

FEW_CELLS = ("--devcompat-op=cold_start", "--devcompat-level=smoke")


def results(run):
    return json.loads((run.report / "machine.json").read_text())


def test_they_pass_on_a_healthy_machine_and_leave_the_matrix_alone(tmp_path):
    run = run_pytest(tmp_path, *PADDLE_CPU, *FEW_CELLS, "-m", "not graph and not memory")
    assert (run.status, "1 passed" in run.output, (run.report / "machine.json").exists()) == (0, True, False)
    before = (run.report / "matrix.json").read_bytes()
    run = run_pytest(
        tmp_path, *PADDLE_CPU, *FEW_CELLS, "--devcompat-memory-cap=256MB", "-m", "machine", "-k", "not collectives"
    )
    verdicts = {check["check"]: check["verdict"] for check in results(run)["checks"]}
    assert (run.status, verdicts.pop("copies"), set(verdicts.values()), len(verdicts)) == (0, "not-run", {"pass"}, 8), (
        run.output
    )
    assert (run.report / "matrix.json").read_bytes() == before


def test_a_fault_turns_the_run_red(tmp_path):
    environment = with_paddle_patched(tmp_path / "patch", "paddle.io.DataLoader.__iter__ = lambda loader: iter(())")
    run = run_pytest(
        tmp_path / "run", *PADDLE_CPU, *FEW_CELLS, "-m", "data_pipelines", "-k", "epoch", environment=environment
    )
    assert (run.status, "wrong    second epoch: epoch 1 gave 0 samples" in run.output) == (1, True)


def test_a_run_of_skips_is_not_green(tmp_path):
    run = run_pytest(tmp_path, *PADDLE_CPU, *FEW_CELLS, "-m", "memory", "--devcompat-memory-cap=1MB")
    assert (run.status, results(run)["problems"]) == (1, ["no machine check could run"])


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--devcompat-memory-cap=lots"], "as in 512MB"),
        (["--devcompat-master=127.0.0.1:9000"], "needs all three options"),
        (["--devcompat-master=127.0.0.1:9000", "--devcompat-ranks=8,4", "--devcompat-node=2"], "to 1. It is 2"),
        (["-n2"], "Leave out -n"),
    ],
)
def test_bad_input(tmp_path, arguments, phrase):
    run = run_pytest(tmp_path, *PADDLE_CPU, "-m", "machine", *arguments)
    assert (run.status, phrase in run.output) == (4, True), run.output
