"""Runs with a baseline, and replays, against faults that are planted in the real Paddle."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from matrices import FIRST_RELEASE, cell, devcompat, save, target
from runs import PADDLE_CPU, read_matrix, run_devcompat, run_pytest, with_softmax_fault

pytestmark = pytest.mark.xdist_group("baseline")

SOFTMAX = ("--devcompat-op=softmax", "--devcompat-dtype=float32", "--devcompat-mode=eager")
TWO_CELLS = ("-k", "last_axis or empty_batch", "-m", "forward")
WIDE = "if x.shape[axis] > 16 and 0 not in x.shape: return real(x, axis) * 2"
FLAKY = "import random\nif 0 in x.shape and random.SystemRandom().random() < 0.5: raise RuntimeError('flaky')"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    environment = with_softmax_fault(folder / "patch", f"{WIDE}\n{FLAKY}")
    run = run_pytest(folder / "run", *PADDLE_CPU, *SOFTMAX, *TWO_CELLS, environment=environment)
    assert (run.status, [f["verdict"] for f in run.findings()]) == (1, ["error", "wrong"]), run.output
    assert run.findings()[0]["blame"] == "intermittent"
    return run


def against(baseline, folder, *arguments, environment=None):
    options = (*PADDLE_CPU, *TWO_CELLS, f"--devcompat-baseline={baseline}", *arguments)
    return run_pytest(folder, *options, environment=environment)


def changes(run):
    return sorted((g["kind"], g["before"], g["after"]) for target in run.matrix["baseline"] for g in target["groups"])


def test_old_faults_do_not_fail_even_where_the_baseline_is_the_report_itself(faulty, tmp_path):
    shutil.copytree(faulty.report, tmp_path / "devcompat-report")
    run = against("devcompat-report", tmp_path, "-n2", environment=faulty.environment)
    assert (run.status, changes(run), len(run.findings())) == (0, [], 2), run.output
    assert "no change" in run.summary


def test_a_fix_is_proven_by_its_stored_case_and_a_relapse_fails(faulty, tmp_path):
    mended = against(faulty.report, tmp_path / "mended")
    assert (mended.status, changes(mended)) == (0, [("fixed", "error", "pass"), ("fixed", "wrong", "pass")])
    assert [list(own["rechecks"].values()) for own in mended.cells()] == [[120], [3]]

    relapse = with_softmax_fault(tmp_path / "patch", WIDE)
    run = against(
        mended.report, tmp_path / "relapse", "--devcompat-seed=7", "--junitxml=junit.xml", environment=relapse
    )
    assert (run.status, changes(run)) == (1, [("regression", "pass", "wrong")]), run.output
    assert "REGRESSION softmax forward: pass -> wrong" in run.summary
    assert [own["cases"] for own in run.cells()] == [40, 40]
    (failed,) = ElementTree.parse(run.folder / "junit.xml").findall(".//testcase[failure]")
    assert {"name": "verdict", "value": "wrong"} in [entry.attrib for entry in failed.iter("property")]


def test_a_fault_that_only_its_stored_case_meets_is_not_fixed(faulty, tmp_path):
    """The stored case has been shrunk to 17 classes in one row, which none of the cell's own cases has."""
    narrowed = with_softmax_fault(tmp_path / "patch", "if x.numel() == 17 and (x == x.round()).all(): return x * 0")
    (stored,) = faulty.findings(verdict="wrong")
    assert stored["case"]["classes"] == 17
    run = against(faulty.report, tmp_path / "run", "-k", "last_axis", environment=narrowed)
    assert (run.status, changes(run)) == (0, []), run.output
    assert [(f["verdict"], f["case_set"]) for f in run.findings()] == [("wrong", "stored")]


@pytest.mark.slow
def test_a_find_from_a_new_seed_is_new_and_its_cases_travel_with_the_matrix(tmp_path):
    """The fault spares the shapes and values that a first run has met."""
    body = f"""
seen = {str(tmp_path / "seen")!r}
key = repr(x.numpy().tolist()) + "\\n"
if os.environ.get("LEARN"): open(seen, "a").write(key)
elif key not in open(seen).readlines(): return real(x, axis) * 2"""
    environment, one_cell = with_softmax_fault(tmp_path / "patch", body), ("-k", "last_axis")
    first = run_pytest(tmp_path / "first", *PADDLE_CPU, *SOFTMAX, *one_cell, environment=environment | {"LEARN": "1"})
    run = against(first.report, tmp_path / "seeded", *one_cell, "--devcompat-seed=7", environment=environment)
    assert (run.status, changes(run)) == (1, [("new", "pass", "wrong")]), run.output

    # Were they drawn again, Hypothesis would be imported.
    (tmp_path / "patch" / "hypothesis.py").write_text("raise ImportError")
    again = against(run.report, tmp_path / "again", *one_cell, "-pno:hypothesispytest", environment=environment)
    assert (again.status, changes(again), again.matrix["seed"]) == (0, [], 7), again.output


def test_the_first_releases_matrix_serves_as_a_baseline_and_a_missing_cell_is_lost(tmp_path):
    assert devcompat("merge", FIRST_RELEASE, "-o", tmp_path / "old").status == 0
    matrix = read_matrix(tmp_path / "old" / "matrix.json")
    own = next(c for c in matrix["cells"] if "paddle" in c["target"] and c["op"] == "cold_start")
    matrix["cells"].append({**own, "variant": "withdrawn"})
    (tmp_path / "old" / "matrix.json").write_text(json.dumps(matrix))
    run = run_pytest(tmp_path / "run", *PADDLE_CPU, "--devcompat-op=cold_start", f"--devcompat-baseline={tmp_path}/old")
    assert (run.status, changes(run)) == (1, [("lost", "pass", "absent")]), run.output
    assert "No cell failed" not in run.summary


def test_a_baseline_of_another_device_is_refused(tmp_path):
    run = against(save(tmp_path / "old", target(cell(), device="npu:0")), tmp_path / "run")
    assert (run.status, "and nothing like paddle" in run.output) == (pytest.ExitCode.USAGE_ERROR, True)


def replayed(folder, *arguments, environment=None):
    done = run_devcompat(folder, "replay", *arguments, "--json", environment=environment)
    assert done.stdout, done.stderr
    return done.returncode, [(f["result"], f["runs"]) for f in json.loads(done.stdout)["findings"]]


def test_replay_shows_a_fault_until_it_is_mended(faulty):
    (stored,) = faulty.findings(verdict="wrong")
    script = faulty.report / stored["repro"]
    assert replayed(faulty.folder.parent, script, environment=faulty.environment) == (1, [("shows", 1)])
    assert replayed(faulty.folder) == (0, [("passes", 3), ("passes", 120)])


def test_replay_runs_nothing_that_the_matrix_brings(faulty, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (own,) = faulty.cells(verdict="wrong")
    (stored,) = own["findings"]
    in_cell = [{name: code} for name in ("op", "variant", "dtype", "mode", "phase")]
    in_finding = [
        *({"case": stored["case"] | change} for change in ({"axis": code}, {"classes": 10**9}, {"seed": [code]})),
        {"history": [{"op": "softmax", "api": code, "dtype": code, "case": stored["case"]}]},
    ]
    cells = [own | change for change in in_cell]
    cells += [own | {"variant": f"last_axis.{n}", "findings": [stored | change]} for n, change in enumerate(in_finding)]
    cells.append(own | {"api": code, "variant": f"last_axis.{code}"})
    (tmp_path / "repro").mkdir()
    (tmp_path / stored["repro"]).write_text(code)
    (tmp_path / "matrix.json").write_text(json.dumps(faulty.matrix | {"cells": cells}))
    assert replayed(tmp_path, "matrix.json", "--all") == (2, [("not-run", 0)] * 9 + [("passes", 3)])
    assert not (tmp_path / "ran").exists()
