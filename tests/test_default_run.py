"""A part of the default run on the real frameworks. `slow/test_whole_catalogue.py` has the rest."""

import pytest
from runs import BOTH, run_pytest

pytestmark = pytest.mark.xdist_group("default run")
OPS = "cold_start,avg_pool2d,softmax,cross_entropy,nll_loss,load_state_dict,masked_fill,embedding,ctc_loss,leaky_relu"
DEFECTS = (
    "paddle-nll-loss-heap-corruption",
    "paddle-log-softmax-clipped",
    "paddle-masked-fill-value-gradient",
    "paddle-ctc-every-label-empty",
    "paddle-inference-conv-leaky-relu",
    "mindspore-softmax-gradient-after-one-class",
    "mindspore-sparse-mean-reads-out-of-range",
    "mindspore-sparse-mean-overflows",
    "mindspore-cut-checkpoint-loads",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory, needs_mindspore):
    selection = BOTH, f"--devcompat-op={OPS}", "--devcompat-dtype=float32"
    return run_pytest(tmp_path_factory.mktemp("default"), "--device=cpu", *selection)


@pytest.mark.parametrize(
    ("ops", "fewest_by_framework"),
    [
        ("?*", {"paddle": 220, "torch": 235, "tensorflow": 150}),
        ("*", {"mindspore": 35}),
        pytest.param("?*", {"mindspore": 200}, marks=pytest.mark.slow),
    ],
)
def test_smoke_is_green_and_passes_nearly_every_op(tmp_path, needs_mindspore, needs_torch, ops, fewest_by_framework):
    selection = f"--devcompat-framework={','.join(fewest_by_framework)}", f"--devcompat-op={ops}"
    smoke = run_pytest(tmp_path, "--device=cpu", "--devcompat-level=smoke", *selection)
    assert smoke.status == 0, smoke.summary
    for name, target in smoke.matrix["targets"].items():
        passed = {cell["op"] for cell in smoke.cells(target=name, verdict="pass")}
        assert len(passed) >= fewest_by_framework[target["framework"]]
    assert len(smoke.matrix["targets"]) == len(fewest_by_framework)


def test_it_is_green_whole_and_brief(run):
    assert run.status == 0, run.summary
    assert run.matrix["complete"]
    assert run.matrix["stale_known_defects"] == {}
    assert len(run.summary.splitlines()) < 24


def test_every_finding_but_a_plain_refusal_is_a_traced_defect(run):
    assert [finding for finding in run.findings(known=None) if finding["verdict"] != "unsupported"] == []


def test_a_pass_rests_on_the_promised_number_of_cases(run):
    cells = run.cells(op="softmax", verdict="pass", mode="eager", phase="forward", variant="last_axis")
    assert {(cell["api"].split(".")[0], cell["cases"]) for cell in cells} == {("paddle", 20), ("mindspore", 20)}
    assert {cell["cases"] for cell in run.cells(verdict="pass") if cell["mode"] != "eager"} == {2}


def test_asymmetric_strides_are_right_on_the_cpu(run):
    assert {cell["verdict"] for cell in run.cells(variant="asymmetric_strides")} == {"pass"}


def test_paddle_refuses_labels_out_of_range_cleanly(run):
    cells = run.cells(api="paddle.nn.functional.cross_entropy", variant="label_class_count")
    assert [(cell["verdict"], cell["notes"][0][:8]) for cell in cells] == [("pass", "refused:")] * 2


def test_mindspores_softmax_gradient_depends_on_history(run):
    for finding in (found := run.findings(known="mindspore-softmax-gradient-after-one-class")):
        assert finding["blame"] == "history"
        assert [step["case"]["classes"] for step in finding["history"]] == [1]
    assert found


def test_a_sum_that_is_never_written_does_not_pass_by_finding_zeros(run):
    found = {finding["api"] for finding in run.findings(known="mindspore-sum-of-nothing")}
    assert found >= {"mindspore.ops.nll_loss", "mindspore.ops.cross_entropy"}


def test_every_finding_has_a_script_that_compiles(run):
    for name in (names := {finding["repro"] for finding in run.findings()}):
        compile((run.report / name).read_text(), name, "exec")
    assert names


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_known_defect_is_found_and_its_script_shows_it(run, defect):
    run.assert_script_shows(run.findings(known=defect)[0])


@pytest.mark.slow
def test_one_command_gives_one_matrix_of_four_frameworks(tmp_path, needs_mindspore, needs_torch):
    run = run_pytest(tmp_path, "--device=cpu", "--devcompat-level=smoke", "--devcompat-op=conv2d")
    frameworks = {run.matrix["targets"][cell["target"]]["framework"] for cell in run.cells(verdict="pass")}
    assert (run.status, frameworks) == (0, {"paddle", "mindspore", "torch", "tensorflow"})


def test_a_refused_second_gradient_leaves_mindspore_fit_for_later_cases(tmp_path, needs_mindspore):
    selection = "--devcompat-op=gelu", "--devcompat-dtype=float32", "--devcompat-jobs=1", "-k", "second_order or views"
    run = run_pytest(tmp_path, "--device=cpu", "--devcompat-framework=mindspore", *selection)
    assert run.findings(variant="any_shape.second_order"), "its triage tries mint.gelu, which has no kernel"
    assert [finding for finding in run.findings() if "as index" in finding["message"]] == []
