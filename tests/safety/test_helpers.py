"""An op is blamed only after the other ops that its probe calls have been cleared."""

import json

import pytest
from model_check.scripts import on_script, paddle_script
from plugin.repos import run_repo
from runs import OWN_VARIANTS, PADDLE_CPU, run_pytest, with_paddle_patched

BROKEN_ARITHMETIC = """
    def broken(*arguments):
        raise RuntimeError("the gradient of a product is broken")
    paddle.Tensor.__mul__ = paddle.Tensor.sum = paddle.Tensor.__getitem__ = broken
"""
BROKEN_VIEWS = """
    real = paddle.transpose
    paddle.transpose = paddle.Tensor.transpose = lambda x, perm: real(x, perm) * 2
    paddle.Tensor.t = lambda x: paddle.transpose(x, [1, 0])
    def stack(*arguments, **named):
        raise RuntimeError("stack is broken")
    paddle.stack = stack
    F.relu6 = lambda x: x * 3
"""
EAGER = (*OWN_VARIANTS, *PADDLE_CPU, "--devcompat-dtype=float32", "--devcompat-mode=eager")


def test_an_optimizers_cell_depends_on_no_other_op(tmp_path):
    environment = with_paddle_patched(tmp_path / "patch", BROKEN_ARITHMETIC)
    run = run_pytest(tmp_path / "run", *EAGER, "--devcompat-op=adam,sgd,resume_optimizer", environment=environment)
    assert (run.status, {cell["verdict"] for cell in run.cells()}) == (0, {"pass"}), run.output


def test_a_helpers_fault_is_recorded_against_the_helper(tmp_path):
    environment = with_paddle_patched(tmp_path / "patch", BROKEN_VIEWS)
    selection = ("--devcompat-op=tanh,randn,relu6", "-k", "strided or any_shape or distribution")
    run = run_pytest(tmp_path / "run", *EAGER, *selection, environment=environment)
    assert run.status == 1
    assert {(f["op"], f["verdict"]) for f in run.findings()} == {
        ("permute", "wrong"),
        ("stack", "error"),
        ("relu6", "wrong"),
    }
    unjudged = {
        (cell["op"], cell["variant"], cell["reason"].partition(" fails")[0]) for cell in run.cells(verdict="not-run")
    }
    assert unjudged == {
        ("tanh", "strided_input", "the probe's helper permute"),
        ("relu6", "strided_input", "the probe's helper permute"),
        ("randn", "distribution", "the probe's helper stack"),
    }


def test_a_model_is_not_blocked_by_an_op_that_only_the_probes_call(tmp_path, npu):
    """Paddle's `linear` takes its weight the other way round, so that probe transposes it."""
    source = paddle_script().replace("SGD", "Adam")
    environment = (
        with_paddle_patched(tmp_path / "patch", BROKEN_VIEWS) | npu() | {"PYTHONPATH": str(tmp_path / "patch")}
    )
    run = on_script(tmp_path, source, "check", "--device=npu:0", "--level=smoke", "--json", environment=environment)
    assert (run.returncode, [f for f in json.loads(run.stdout)["findings"] if "block" in f["kind"]]) == (0, []), run
    cells = json.loads((tmp_path / "devcompat-report" / "matrix.json").read_text())["cells"]
    assert any(cell["op"] == "linear" and "helper permute" in (cell["reason"] or "") for cell in cells)


@pytest.mark.slow
def test_an_in_place_call_is_not_blamed_for_the_copy_that_it_is_given(tmp_path, npu):
    source = paddle_script("paddle.ones([4]).tanh_()")
    patch = "real = paddle.Tensor.__mul__\npaddle.Tensor.__mul__ = lambda x, y: real(x, y + ('npu' in str(x.place)))"
    environment = with_paddle_patched(tmp_path / "patch", patch) | npu() | {"PYTHONPATH": str(tmp_path / "patch")}
    run = on_script(tmp_path, source, "check", "--device=npu:0", "--level=smoke", environment=environment)
    assert "BLOCKER" not in run.stdout
    cells = json.loads((tmp_path / "devcompat-report" / "matrix.json").read_text())["cells"]
    assert any("helper x * 1" in (cell["reason"] or "") for cell in cells)


def test_the_assertions_blame_no_layer_for_their_own_arithmetic_and_need_numbers(tmp_path, npu):
    test = """
        import numpy as np, paddle, pytest
        from pytest_devcompat.assertions import assert_checkpoint_loaded, assert_matches_cpu

        def test_own_arithmetic(backend, monkeypatch):
            real = paddle.Tensor.__sub__
            monkeypatch.setattr(paddle.Tensor, "__sub__", lambda x, y: real(x, y) + 1)
            with pytest.raises(AssertionError, match="the assertion's own arithmetic fails"):
                assert_matches_cpu(paddle.nn.Linear(4, 4), np.ones((2, 4), "float32"))

        def test_nothing_but_nan(backend):
            with pytest.raises(AssertionError, match="no finite value"):
                assert_matches_cpu(paddle.nn.Linear(4, 4), np.full((2, 4), np.nan, "float32"))

        @pytest.mark.parametrize(("own", "stored"), [(2**53, 2**53 + 1), (1 + 1j, 1 - 1j)])
        def test_what_float64_cannot_hold(backend, own, stored):
            model = paddle.nn.Layer()
            model.register_buffer("kept", paddle.to_tensor(np.array([own])))
            assert_checkpoint_loaded(model, {"kept": np.array([own])})
            with pytest.raises(AssertionError, match="with other values"):
                assert_checkpoint_loaded(model, {"kept": np.array([stored])})
    """
    run = run_repo(tmp_path, "--device=npu:0", "--devcompat-framework=paddle", environment=npu(), test_it=test)
    assert (run.status, "4 passed" in run.output) == (0, True), run.output
