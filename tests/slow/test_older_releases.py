"""Interpreters that lack this package. tox makes them; DEVCOMPAT_OLD_ENVS is the folder that holds them."""

import os
from pathlib import Path

import pytest
from runs import run_pytest


def python_of(name):
    return Path(os.environ["DEVCOMPAT_OLD_ENVS"]) / name / "bin" / "python"


@pytest.mark.parametrize(
    ("name", "version", "defect"),
    [
        ("paddle262", "2.6.2", "paddle-log-softmax-clipped"),
        ("mindspore200", "2.0.0", "mindspore-sparse-mean-reads-out-of-range"),
    ],
)
def test_the_default_run_is_green_and_its_scripts_work_there(tmp_path, name, version, defect):
    run = run_pytest(tmp_path, "--device=cpu", f"--devcompat-python={python_of(name)}")
    assert run.status == 0, run.summary
    assert [target["version"] for target in run.matrix["targets"].values()] == [version]
    assert len(run.cells(verdict="pass")) > 1000
    assert run.run_script(run.findings(known=defect)[0], python=python_of(name)).returncode == 1


def test_a_fallback_is_seen_on_paddle_2_6(tmp_path, npu):
    python = python_of("paddle262")
    arguments = (
        "--device=npu:0",
        f"--devcompat-python={python}",
        "--devcompat-op=avg_pool2d",
        "--devcompat-level=smoke",
    )
    run = run_pytest(tmp_path, *arguments, environment=npu("pool2d_grad missing", python=python))
    assert [(f["phase"], f["message"]) for f in run.findings()] == [("backward", "pool2d_grad ran on the CPU")]
