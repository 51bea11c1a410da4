"""The default run on the real frameworks, and the scripts that it writes."""

import pytest
from runs import run_pytest

from pytest_devcompat.backends import registry

pytestmark = pytest.mark.xdist_group("default run")
RELIABLE_DEFECTS = [
    defect.id
    for name in registry.NAMES
    for defect in registry.load(name).known_defects
    if not (defect.fixed_in or defect.intermittent)
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, needs_mindspore):
    return run_pytest(tmp_path_factory.mktemp("default"), "--device=cpu")


def test_it_is_green_whole_and_brief(run):
    assert run.status == 0, run.summary
    assert run.matrix["complete"]
    assert run.matrix["stale_known_defects"] == {}
    assert len(run.summary.splitlines()) < 24


def test_every_finding_but_a_plain_refusal_is_a_traced_defect(run):
    assert [finding for finding in run.findings(known=None) if finding["verdict"] != "unsupported"] == []


def test_a_pass_rests_on_the_promised_number_of_cases(run):
    assert {(cell["mode"], cell["cases"]) for cell in run.cells(verdict="pass")} == {("eager", 20), ("graph", 2)}


def test_asymmetric_strides_are_right_on_the_cpu(run):
    cells = run.cells(variant="asymmetric_strides", dtype="float32")
    assert {cell["verdict"] for cell in cells} == {"pass"}


def test_paddle_refuses_labels_out_of_range_cleanly(run):
    cells = run.cells(api="paddle.nn.functional.cross_entropy", variant="label_class_count", dtype="float32")
    assert [(cell["verdict"], cell["notes"][0][:8]) for cell in cells] == [("pass", "refused:")] * 2


def test_mindspores_softmax_gradient_depends_on_history(run):
    for finding in (found := run.findings(known="mindspore-softmax-gradient-after-one-class")):
        assert finding["blame"] == "history"
        assert [step["case"]["classes"] for step in finding["history"]] == [1]
    assert found


def test_every_finding_has_a_script_that_compiles(run):
    for name in (names := {finding["repro"] for finding in run.findings()}):
        compile((run.report / name).read_text(), name, "exec")
    assert names


@pytest.mark.parametrize("defect", RELIABLE_DEFECTS)
def test_each_known_defect_is_found_and_its_script_shows_it(run, defect):
    if defect == "mindspore-first-scalar-op" and next(iter(run.matrix["targets"].values()))["numpy"] < "2":
        pytest.skip("it needs NumPy 2")
    shown = run.run_script(run.findings(known=defect)[0])
    assert shown.returncode == 1, shown.stdout
    assert "observed:" in shown.stdout
    assert "expected:" in shown.stdout
