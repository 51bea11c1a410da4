import pytest
from runs import run_pytest

every_seed = pytest.mark.parametrize("seed", range(1, 21))


@every_seed
def test_no_false_alarm_on_the_cpu(tmp_path, needs_mindspore, seed):
    run = run_pytest(tmp_path, "--device=cpu", f"--devcompat-seed={seed}")
    assert run.status == 0, run.summary
    assert {finding["verdict"] for finding in run.findings(known=None)} == {"unsupported"}


@every_seed
def test_a_healthy_card_shows_nothing_that_the_cpu_lacks(tmp_path, npu, seed):
    arguments = ("--device=npu:0", "--devcompat-framework=paddle", f"--devcompat-seed={seed}")
    run = run_pytest(tmp_path, *arguments, environment=npu())
    assert run.status == 0, run.summary
    assert {f["message"] for f in run.findings() if f["on_cpu"] != "same"} == {"momentum ran on the CPU"}
