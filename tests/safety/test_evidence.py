"""Green needs evidence from this run, and a failure is forgiven only by a baseline that holds it."""

import json
import shutil

import fake_npu_smi
import pytest
from matrices import cell, devcompat, finding, not_run, records, save, target
from model_check.scripts import on_script
from msgspec.structs import replace
from plugin.repos import run_repo
from runs import PADDLE_CPU, run_devcompat, run_pytest, with_paddle_patched

from pytest_devcompat.comparison.evidence import may_succeed
from pytest_devcompat.matrix.evidence import gaps_in_run, has_ended

pytestmark = pytest.mark.xdist_group("evidence")
SMOKE = (*PADDLE_CPU, "--devcompat-level=smoke")
OWN_BASELINE = "--devcompat-baseline=devcompat-report"
LONG_AGO = "2020-01-01T00:00:00+00:00"


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    run = run_pytest(tmp_path_factory.mktemp("healthy"), *SMOKE, "--devcompat-op=relu,tanh")
    assert run.status == 0, run.output
    return run


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    patch = "real = paddle.tanh\npaddle.tanh = F.tanh = lambda x: real(x) * 2"
    return with_paddle_patched(tmp_path_factory.mktemp("patch"), patch)


def copied(run, folder, **changes):
    shutil.copytree(run.report, folder / "devcompat-report")
    (folder / "devcompat-report" / "matrix.json").write_text(json.dumps(run.matrix | {"created": LONG_AGO} | changes))
    return folder


def test_resuming_a_run_that_has_ended_makes_a_new_one(healthy, faulty, tmp_path):
    run = run_pytest(copied(healthy, tmp_path), "--devcompat-resume", environment=faulty)
    assert (run.status, {f["op"] for f in run.findings()}) == (1, {"tanh"}), run.output
    assert run.matrix["created"] != LONG_AGO


def test_a_resumed_run_that_probes_nothing_is_not_green_and_keeps_its_date(healthy, faulty, tmp_path):
    run = run_pytest(copied(healthy, tmp_path, complete=False), "--devcompat-resume", environment=faulty)
    assert (run.status, run.matrix["created"]) == (1, LONG_AGO), run.output
    assert "no evidence of its own" in run.summary


def test_a_baseline_forgives_nothing_in_a_cell_that_it_lacks(healthy, faulty, tmp_path):
    old = copied(healthy, tmp_path / "old", cells=healthy.cells(op="relu"), complete=False) / "devcompat-report"
    run = run_pytest(tmp_path / "run", *SMOKE, "--devcompat-op=tanh", f"--devcompat-baseline={old}", environment=faulty)
    assert (run.status, "No cell failed" in run.summary) == (1, False), run.output
    assert "NEW tanh forward and backward: absent -> wrong" in run.summary


def test_a_folder_that_is_its_own_baseline_fails_until_the_user_accepts(healthy, faulty, tmp_path):
    folder = copied(healthy, tmp_path)
    for _ in range(2):
        run = run_pytest(folder, *SMOKE, OWN_BASELINE, environment=faulty)
        assert (run.status, "--devcompat-accept" in run.summary) == (1, True), run.output
    assert json.loads((run.report / "matrix.baseline.json").read_text())["cells"] == healthy.matrix["cells"]
    assert run_pytest(folder, *SMOKE, OWN_BASELINE, "--devcompat-accept", environment=faulty).status == 1
    assert run_pytest(folder, *SMOKE, OWN_BASELINE, environment=faulty).status == 0


def test_the_partial_matrix_of_a_cancelled_job_is_not_the_folders_baseline(healthy, faulty, tmp_path):
    folder = copied(healthy, tmp_path, cells=healthy.cells(op="relu"), complete=False)
    shutil.copy(healthy.report / "matrix.json", folder / "devcompat-report" / "matrix.previous.json")
    run = run_pytest(folder, *SMOKE, OWN_BASELINE, environment=faulty)
    assert (run.status, "REGRESSION tanh" in run.summary) == (1, True), run.output


def test_only_a_whole_run_with_no_other_failure_takes_its_baselines_place():
    baseline = records(target(cell(finding()), cell(op="relu")))
    assert may_succeed(baseline, baseline, {})
    assert may_succeed(baseline, records(target(cell(), cell(op="relu"), cell(op="gelu"))), {})
    assert not may_succeed(baseline, records(target(cell(op="relu"))), {})
    assert not may_succeed(baseline, replace(baseline, complete=False), {})
    assert not may_succeed(baseline, replace(baseline, problems=["npu:0 is down"]), {})
    assert not may_succeed(baseline, records(target(cell(), cell(op="relu"), cell(finding(), op="gelu"))), {})


def test_a_default_budget_that_leaves_ops_out_is_not_green_and_can_be_resumed():
    short = records(target(cell(), not_run(phase="backward"), not_run(op="conv2d"), device="npu:0"))
    (gap,) = gaps_in_run(short, chose_budget=False)
    assert "1 of the ops were probed with paddle 3.3.1 on npu:0, such as conv2d" in gap
    assert not list(gaps_in_run(short, chose_budget=True))
    assert not has_ended(short)
    untouched = records(target(cell(), device="npu:0"), target(not_run()))
    assert "before anything ran with paddle 3.3.1 on cpu" in next(gaps_in_run(untouched, chose_budget=True))


CPU, CARD = target(cell(), cell(op="relu")), target(not_run(), device="npu:0")


@pytest.mark.parametrize(
    ("old", "new", "options", "status", "phrase"),
    [
        ([target(not_run())], [target(not_run())], {}, 2, "no cell ran both with"),
        ([target(not_run())], [target(cell())], {}, 2, "no cell ran both with"),
        ([CPU, CARD], [CPU, CARD], {}, 2, "npu:0"),
        ([CPU], [CPU], {"complete": False}, 2, "the later run was stopped"),
        ([CPU], [CPU], {"problems": ["npu:0 is down"]}, 2, "npu:0 is down"),
        ([target(cell())], [target(cell(), cell(finding(), op="relu"))], {}, 1, "NEW relu"),
        ([CPU], [CPU, target(cell(finding()), device="npu:0")], {}, 1, "NEW softmax"),
        ([target(cell())], [CPU], {}, 0, "no change"),
    ],
)
def test_diff(tmp_path, old, new, options, status, phrase):
    result = devcompat("diff", save(tmp_path / "old", *old), save(tmp_path / "new", *new, **options))
    assert (result.status, phrase in result.out + result.err) == (status, True), result


def test_diff_of_an_op_that_neither_matrix_has(tmp_path):
    result = devcompat("diff", path := save(tmp_path, CPU), path, "--op=relu,conv2d")
    assert (result.status, "no cell of conv2d" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "missing"),
    [
        ("relu --device=cpu,npu", "relu --device=npu"),
        ("softmax --device=cpu,gpu", "softmax --device=gpu"),
        ("softmax --device=npu:0,npu:1", "softmax --device=npu:1"),
        ("relu --dtype=float32,float16", "relu --dtype=float16"),
        ("softmax --device=cpu,npu --dtype=float32,float16", "softmax --device=npu --dtype=float16"),
        ("softmax,relu --device=npu", "relu --device=npu"),
        ("relu --framework=paddle,torch", "relu --framework=torch"),
        ("relu --mode=eager,deploy", "relu --mode=deploy"),
        ("softmax --device=cpu,npu --dtype=float32", None),
        ("softmax --framework=paddle,torch --version=3.3.1,2.13.0", None),
    ],
)
def test_query_answers_each_part_of_a_question(tmp_path, words, missing):
    on_cpu = [cell(), cell(dtype="float16"), cell(op="relu"), not_run("it has no such mode", op="relu", mode="deploy")]
    targets = target(*on_cpu), target(cell(), device="npu:0"), target(cell(), framework="torch", version="2.13.0")
    result = devcompat("query", save(tmp_path, *targets), *words.split())
    assert result.status == (2 if missing else 0)
    assert not missing or f"unknown: no cell ran for {missing}." in result.out


RELU = {"api": "paddle.nn.functional.relu", "op": "relu", "args": [{"tensor": [2], "dtype": "float32"}]}
COMPLEX_ABS = {
    **{"api": "paddle.abs", "op": "abs", "args": [{"tensor": [2], "dtype": "complex64"}]},
    "result": {"tensor": [2], "dtype": "float32"},
}


@pytest.mark.parametrize(
    ("call", "words", "fields", "status"),
    [
        (RELU, "", {}, 0),
        (RELU, "--device=cpu,npu", {}, 2),
        (RELU, "", {"complete": False}, 2),
        ({"api": "paddle.lgamma"}, "", {}, 2),
        (COMPLEX_ABS, "", {}, 2),
    ],
)
def test_a_models_needs_are_not_cleared_without_evidence(tmp_path, call, words, fields, status):
    needs = {"needs_format": 1, "framework": "paddle", "version": "3.3.1", "calls": [call]}
    (tmp_path / "needs.json").write_text(json.dumps(needs))
    path = save(tmp_path / "run", target(*(cell(op=op, variant="any_shape") for op in ("relu", "abs"))), **fields)
    result = devcompat("query", path, f"--needs={tmp_path / 'needs.json'}", *words.split())
    assert result.status == status, result


def test_a_finding_is_not_cleared_by_another_framework_unasked(tmp_path):
    path = save(tmp_path / "run", target(cell(finding()), framework="absent"))
    done = run_devcompat(tmp_path, "replay", path)
    assert (done.returncode, "absent is not installed" in done.stdout) == (2, True), done


def test_a_card_that_no_test_would_use_is_an_error(tmp_path, npu):
    test = "import pytest\n@pytest.mark.gpu\ndef test_it(device): pass"
    run = run_repo(tmp_path, "--device=npu", "--devcompat-framework=paddle", environment=npu(), test_it=test)
    assert (run.status, "no test here would run on npu" in run.output) == (4, True), run.output


@pytest.mark.slow
def test_a_card_on_which_no_machine_check_could_run_is_not_green(tmp_path, npu):
    options = ("--device=cpu,npu", "--devcompat-framework=paddle", "-m", "several_cards", "-k", "collectives")
    run = run_pytest(tmp_path, *options, environment=npu(EMULATED_CARDS=1))
    assert (run.status, "no machine check could run on npu" in run.output) == (1, True), run.output


@pytest.mark.slow
def test_the_doctor_does_not_clear_a_named_card_that_it_never_tried(tmp_path, npu):
    usage = fake_npu_smi.table([(0, 0, 3000), (1, 0, 3000)], processes=[(0, 0), (1, 0)])
    environment = npu(PATH=fake_npu_smi.path_with(tmp_path / "bin", usage))
    done = run_devcompat(tmp_path / "run", "doctor", "--device=npu", environment=environment)
    assert (done.returncode, "BROKEN  cards: every npu is busy" in done.stdout) == (1, True), done.stdout


@pytest.mark.slow
def test_a_script_that_never_reached_its_optimizer_is_not_cleared(tmp_path):
    source = "import paddle, time\npaddle.nn.Linear(2, 2)(paddle.ones([2])).sum().backward()\ntime.sleep(999)"
    run = on_script(tmp_path, source, "check", "--device=cpu", "--level=smoke", "--timeout=20")
    assert (run.returncode, "was stopped after 20 s" in run.stdout) == (2, True), run
