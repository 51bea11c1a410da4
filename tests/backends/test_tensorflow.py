"""The real TensorFlow, with only the cards and Ascend's adapter made up."""

import os

import pytest
from runs import run_pytest, with_framework_patched

TENSORFLOW = ("--devcompat-framework=tensorflow", "--devcompat-dtype=float32")


@pytest.mark.slow
def test_graph_mode_passes_and_its_errors_hold_no_stack(tmp_path):
    selection = ("--devcompat-op=conv2d,resume_optimizer", "--devcompat-mode=graph", "-k", "grouped or adam or padded")
    run = run_pytest(tmp_path, "--device=cpu", *TENSORFLOW, *selection)
    assert run.status == 0, run.summary
    assert {cell["verdict"] for cell in run.cells(variant="strided_and_padded") + run.cells(variant="adam")} == {"pass"}
    [finding] = run.findings(variant="grouped", phase="backward")
    assert finding["message"].startswith("InvalidArgumentError: Gradients for grouped convolutions are not supported")
    run.assert_script_shows(finding)


@pytest.mark.slow
def test_with_soft_placement_off_nothing_passes_on_a_gpu_that_is_not_there(tmp_path):
    patch = "import tensorflow.compat.v2 as tf\ntf.config.experimental.list_physical_devices = lambda kind: [kind]"
    environment = with_framework_patched(tmp_path / "patch", "tensorflow", patch)
    run = run_pytest(tmp_path / "run", "--device=gpu:0", *TENSORFLOW, "--devcompat-op=relu", environment=environment)
    assert run.status != 0
    assert "GPU:0" in run.output
    assert " pass" not in run.summary


@pytest.mark.slow
def test_on_ascend_only_graphs_are_probed_through_the_adapter(tmp_path):
    patch = (
        "import glob, tensorflow\nglob.glob = lambda name, real=glob.glob: [0, 1] if 'davinci' in name else real(name)"
    )
    environment = with_framework_patched(tmp_path / "patch", "tensorflow", patch)
    opened = tmp_path / "opened"
    (tmp_path / "patch" / "npu_device.py").write_text(
        f"import pathlib, types\nnote = pathlib.Path({str(opened)!r}).write_text\n"
        "open = lambda card: types.SimpleNamespace(as_default=lambda: note(str(card)))"
    )
    selection = ("--devcompat-op=relu", "--devcompat-level=smoke")
    run = run_pytest(tmp_path / "run", "--device=npu:1", *TENSORFLOW, *selection, environment=environment)
    assert {(cell["mode"], cell["verdict"]) for cell in run.cells()} == {("eager", "not-run"), ("graph", "pass")}
    assert opened.read_text() == "1"


@pytest.mark.slow
@pytest.mark.parametrize("onednn", ["0", "1"])
def test_pooling_is_green_with_either_set_of_kernels(tmp_path, onednn):
    selection = ("--devcompat-op=avg_pool3d,max_pool3d", "-k", "nonfinite or same_padding")
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": onednn}
    run = run_pytest(tmp_path, "--device=cpu", *TENSORFLOW, *selection, environment=environment)
    assert run.status == 0, run.summary
    without_onednn = {"tensorflow-avg-pool3d-skips-nan", "tensorflow-pool3d-same-padding-with-gaps"}
    assert without_onednn & {f["known"] for f in run.findings()} == (without_onednn if onednn == "0" else set())
