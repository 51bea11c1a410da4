"""Each gives a short message with the cause and the next step, and leaves no matrix."""

import sys
import venv

import pytest
from runs import PADDLE_CPU, run_pytest, with_modules


def assert_refused(run, *phrases):
    assert run.status == pytest.ExitCode.USAGE_ERROR, run.output
    assert len(run.output.strip().splitlines()) == 1, run.output
    assert not (run.report / "matrix.json").exists()
    for phrase in phrases:
        assert phrase in run.output


@pytest.mark.parametrize(
    ("argument", "phrase"),
    [
        ("--devcompat-op=avgpool2d", "Did you mean avg_pool2d"),
        ("--devcompat-dtype=flaot32", "Did you mean float32"),
        ("--devcompat-mode=lazy", "Choose from eager, graph"),
        ("--devcompat-level=smok", "Did you mean smoke"),
        ("--devcompat-framework=padle", "Did you mean paddle"),
        ("--devcompat-fail-on=worng", "Did you mean wrong"),
        ("--devcompat-seed=-1", "a whole number"),
        ("--devcompat-timeout=0", "a time above zero"),
        ("--devcompat-budget=soon", "as in 90, 90s, 15m"),
        ("--devcompat-op=", "is empty"),
        ("--device=npu:x", "Write it as"),
        ("--devcompat-python=no/python", "does not exist"),
        ("--devcompat-python=/bin/false", "is not a usable Python"),
        (f"--devcompat-python={sys.prefix}", "is a folder"),
    ],
)
def test_a_bad_option_value(tmp_path, argument, phrase):
    assert_refused(run_pytest(tmp_path, "--devcompat", argument), phrase)


@pytest.mark.parametrize(
    ("device", "phrase"),
    [("Ascend", "Install paddle-custom-npu"), ("cuda:0", "Install paddlepaddle-gpu"), ("npuu", "Did you mean npu")],
)
def test_an_absent_device(tmp_path, device, phrase):
    assert_refused(run_pytest(tmp_path, "--device", device, "--devcompat-framework=paddle"), phrase)


def test_no_framework(tmp_path):
    venv.create(tmp_path / "bare")
    run = run_pytest(tmp_path / "run", "--device=cpu", f"--devcompat-python={tmp_path}/bare/bin/python")
    assert_refused(run, "no framework to probe", "Install paddlepaddle or mindspore")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libdnnl.so.3: cannot open shared object file')", "libdnnl.so.3"),
        ("import os; os.abort()", "SIGABRT"),
    ],
)
def test_a_framework_that_fails_to_import(tmp_path, source, cause):
    run = run_pytest(tmp_path / "run", *PADDLE_CPU, environment=with_modules(tmp_path / "modules", paddle=source))
    assert_refused(run, "paddle fails to load", cause, '-c "import paddle"')


def test_broken_frameworks_are_reported_while_the_other_runs(tmp_path):
    broken = dict.fromkeys(["mindspore", "tensorflow", "torch"], "raise ImportError('undefined symbol: dnnl')")
    environment = with_modules(tmp_path / "modules", **broken)
    run = run_pytest(tmp_path / "run", "--device=cpu", "--devcompat-op=cold_start", environment=environment)
    assert run.status == 1
    assert {cell["verdict"] for cell in run.cells()} == {"pass"}
    assert [target["framework"] for target in run.matrix["targets"].values()] == ["paddle"]
    assert "PROBLEM: mindspore fails to load: ImportError: undefined symbol" in run.summary


def test_an_unwritable_report_folder(tmp_path):
    (tmp_path / "file").touch()
    run = run_pytest(tmp_path, *PADDLE_CPU, "--devcompat-report=file/report")
    assert_refused(run, "cannot write to the report folder", "--devcompat-report=DIR")


@pytest.mark.parametrize(
    "selection", [("--devcompat-op=relu", "-k", "no_such_cell"), ("--devcompat-op=max_pool1d", "-k", "dilated")]
)
def test_a_run_that_probes_nothing_is_not_green(tmp_path, selection):
    run = run_pytest(tmp_path, *PADDLE_CPU, *selection)
    assert run.status != 0
    assert "nothing was probed" in run.summary
