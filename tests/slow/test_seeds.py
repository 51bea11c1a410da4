import pytest
from runs import run_pytest


@pytest.mark.parametrize("seed", range(1, 21))
def test_no_false_alarm_on_the_cpu_or_a_healthy_card(tmp_path, npu, needs_mindspore, seed):
    run = run_pytest(tmp_path, "--device=all", f"--devcompat-seed={seed}", environment=npu(EMULATED_CARDS=1))
    assert run.status == 0, run.summary
    untraced = [
        f for f in run.findings(known=None) if f["verdict"] != "unsupported" or f["on_cpu"] not in (None, "same")
    ]
    assert {finding["message"] for finding in untraced} == {"momentum ran on the CPU"}
