"""The generic variants on the real Paddle, with faults in its Python layer and in the emulated npu."""

import json

import pytest
from python_faults import FAULTS
from runs import PADDLE_CPU, run_devcompat, run_pytest, with_python_faults

pytestmark = pytest.mark.xdist_group("generic variants")

WITH_SCRIPTS = (
    "tail_of_a_long_sum",
    "over_a_million_elements",
    "input_used_as_scratch",
    "upstream_gradient_with_gaps",
    "sorting_as_doubles",
    "spectrum_is_conjugated",
)
"""Each of these needs another kind of script."""
ON_NPU = ("--device=npu:0", "--devcompat-framework=paddle", "--devcompat-op=softmax", "--devcompat-dtype=float32")
OUT_OF_MEMORY = "raise=Out_of_memory_error_on_npu:0._Cannot_allocate_2GB_memory"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run with every fault. It has only the cells in which they should show, since each finding takes time."""
    folder = tmp_path_factory.mktemp("generic")
    dtypes = {"sorting_as_doubles": "int64", "imaginary_part_is_lost": "complex64", "int8_taken_as_unsigned": "int8"}
    cells = [f"cpu-{fault.op}-{fault.variant}-{dtypes.get(name, 'float32')}-" for name, fault in FAULTS.items()]
    ops = ",".join(fault.op for fault in FAULTS.values())
    selection = (f"--devcompat-op={ops}", "--devcompat-mode=eager", "-k", " or ".join(cells))
    return run_pytest(folder / "run", *PADDLE_CPU, *selection, environment=with_python_faults(folder / "patch", FAULTS))


def finding_of(run, name):
    fault = FAULTS[name]
    found = run.findings(op=fault.op, variant=fault.variant, phase=fault.phase, verdict="wrong", known=None)
    assert found, run.cells(op=fault.op)
    return found[0]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_in_the_variant_that_reaches_it(run, name):
    assert finding_of(run, name)["blame"] == "alone"


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        ("tail_of_a_long_sum", "is over 4,096"),
        ("over_a_million_elements", "is over 1,048,5"),
        ("six_axes", "rank"),
        ("offset_of_a_view", "offset"),
        ("frozen_operand", "frozen"),
    ],
)
def test_the_condition_names_the_cause(run, name, condition):
    assert condition in finding_of(run, name)["condition"]


def test_a_plain_call_is_offered_in_the_place_of_a_wrong_form(run):
    assert "call paddle.clip" in finding_of(run, "in_place_does_nothing")["workarounds"]
    assert "make the inputs contiguous" in finding_of(run, "offset_of_a_view")["workarounds"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in WITH_SCRIPTS else pytest.mark.slow) for name in FAULTS]
)
def test_the_script_shows_the_fault_and_is_small(run, name):
    finding = finding_of(run, name)
    run.assert_script_shows(finding)
    assert (run.report / finding["repro"]).stat().st_size < 1_000_000


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_the_script_passes_without_the_fault(run, name):
    shown = run.run_script(finding_of(run, name), {**run.environment, "PYTHONPATH": ""})
    assert shown.returncode == 0, shown.stdout + shown.stderr


def test_every_finding_can_be_replayed_and_is_gone_without_its_fault(run):
    environment = {**run.environment, "PYTHONPATH": ""}
    ops = ",".join(fault.op for fault in FAULTS.values())
    replayed = run_devcompat(run.folder, "replay", ops, "--json", environment=environment)
    findings = json.loads(replayed.stdout)["findings"]
    assert len(findings) >= len(FAULTS)
    # The real Paddle refuses a few of the calls that the faults let through.
    assert {finding["verdict"] for finding in findings} == {"pass", "unsupported"}


def test_a_case_that_does_not_fit_is_made_smaller_and_is_no_finding(tmp_path, npu):
    environment = npu(f"softmax {OUT_OF_MEMORY} elements>20000")
    run = run_pytest(tmp_path, *ON_NPU, "-k", "large- or over_2_20", environment=environment)
    assert run.status == 0, run.summary
    assert {(cell["verdict"], *set(cell["note_kinds"])) for cell in run.cells()} == {("pass", "made-smaller")}
    assert all("did not fit" in cell["notes"][0] for cell in run.cells())


def test_a_case_that_never_fits_is_not_run(tmp_path, npu):
    environment = npu(f"softmax {OUT_OF_MEMORY} elements>30")
    run = run_pytest(tmp_path, *ON_NPU, "-k", "over_2_20 or last_axis", environment=environment)
    cells = run.cells(variant="over_2_20")
    assert {(cell["verdict"], cell["reason_kind"]) for cell in cells} == {("not-run", "too-large")}
    assert "Out of memory" in cells[0]["reason"]


@pytest.mark.slow
def test_a_hang_beyond_a_size_is_a_finding(tmp_path, npu):
    run = run_pytest(
        tmp_path, *ON_NPU, "-k", "over_2_20", "--devcompat-timeout=3", environment=npu("softmax hang elements>1048576")
    )
    assert [finding["verdict"] for finding in run.findings(phase="forward")] == ["timeout"]
