"""Choosing cards, sharing them, and reporting their state."""

import subprocess
import sys

import fake_npu_smi
import pytest
from runs import OWN_VARIANTS, run_pytest

SOFTMAX = (*OWN_VARIANTS, "--devcompat-op=softmax", "--devcompat-dtype=float32", "--devcompat-mode=eager")
PADDLE = "--devcompat-framework=paddle"


def levels(run):
    return {target["device"]: target["level"] for target in run.matrix["targets"].values()}


@pytest.mark.parametrize(
    ("device", "variables", "phrase"),
    [
        ("npu:9", {}, "there is no device npu:9. paddle 3"),
        ("npu:1", {"ASCEND_RT_VISIBLE_DEVICES": "1"}, "ASCEND_RT_VISIBLE_DEVICES='1' limits the cards"),
        ("npu", {"EMULATED_CARDS": 0}, "has the npu plugin but sees no card"),
    ],
)
def test_an_absent_card(tmp_path, npu, device, variables, phrase):
    run = run_pytest(tmp_path, f"--device={device}", PADDLE, environment=npu(**variables))
    assert (run.status, len(run.output.strip().splitlines())) == (4, 1)
    assert phrase in run.output


def test_a_plugin_that_fails_to_load(tmp_path, npu):
    (tmp_path / "plugin.c").write_text("extern int gone; int *InitPlugin = &gone;")
    subprocess.run(["gcc", "-shared", "-fPIC", "plugin.c", "-o", "libnpu.so"], cwd=tmp_path, check=True)
    run = run_pytest(tmp_path / "run", "--device=npu", PADDLE, environment=npu(CUSTOM_DEVICE_ROOT=tmp_path))
    assert (run.status, len(run.output.strip().splitlines())) == (4, 1)
    assert "undefined symbol: gone" in run.output


def test_a_named_card_that_is_out_of_memory_stops_the_run(tmp_path, npu):
    (tmp_path / "full0").touch()
    run = run_pytest(tmp_path / "run", "--device=npu:0", PADDLE, environment=npu(state=tmp_path))
    assert (run.status, "out of memory" in run.output) == (4, True)


def test_a_bare_kind_moves_on_from_a_card_that_is_out_of_memory(tmp_path, npu):
    (tmp_path / "full0").touch()
    run = run_pytest(tmp_path / "run", "--device=npu", PADDLE, *SOFTMAX, environment=npu(state=tmp_path))
    assert (run.status, levels(run), run.findings()) == (1, {"npu:1": "default"}, [])
    assert [problem[:5] for problem in run.matrix["problems"]] == ["npu:0"]


@pytest.mark.parametrize(
    "effects",
    [["make_card=dead"], pytest.param(["make_card=full", "poison_and_raise=error_code_2"], marks=pytest.mark.slow)],
)
def test_a_card_that_fails_in_mid_run_is_reported_once_and_blames_no_op(tmp_path, npu, effects):
    # The tenth call falls in the op's first probe, which no other card can take over.
    fault = ";".join(f"softmax {effect} card=0 after=10" for effect in effects)
    arguments = ("--device=npu", PADDLE, *SOFTMAX, "--devcompat-op=log_softmax")
    run = run_pytest(tmp_path / "run", *arguments, environment=npu(fault, tmp_path))
    assert run.status == 1
    assert [problem[:5] for problem in run.matrix["problems"]] == ["npu:0"]
    assert [finding for finding in run.findings() if finding["on_cpu"] != "same"] == []
    assert run.cells(reason="npu:0 is not usable")
    assert {cell["verdict"] for cell in run.cells() if cell["target"].endswith("npu:1")} == {"pass"}


def test_busy_cards_are_left_alone(tmp_path, npu):
    usage = fake_npu_smi.table([(0, 0, 3000), (1, 0, 3000), (2, 0, 3000)], processes=[(0, 0)])
    environment = npu(state=tmp_path, EMULATED_CARDS=3, PATH=fake_npu_smi.path_with(tmp_path / "bin", usage))
    run = run_pytest(tmp_path / "run", "--device=ascend", PADDLE, *SOFTMAX, environment=environment)
    assert (run.status, levels(run)) == (0, {"npu:1": "default", "npu:2": "smoke"})
    assert "left alone, being busy: npu:0" in run.summary
    assert not (tmp_path / "users0").exists()


@pytest.mark.slow
def test_a_fault_on_one_card_under_xdist_with_two_installs_keeps_one_process_on_a_card(tmp_path, npu):
    (tmp_path / "python").write_text('#!/bin/sh\necho a greeting\nexec "$REAL_PYTHON" "$@"\n')
    (tmp_path / "python").chmod(0o755)
    python = sys.executable
    environment = npu("softmax scale=2 card=1", tmp_path, REAL_PYTHON=python)
    pythons = (f"--devcompat-python={python}", f"--devcompat-python={tmp_path / 'python'}")
    arguments = ("--device=npu:0,npu:1", PADDLE, *pythons, *SOFTMAX, "--devcompat-level=smoke", "-n3")
    run = run_pytest(tmp_path / "run", *arguments, environment=environment)
    assert len(run.matrix["targets"]) == 4
    assert {(cell["target"][-5:], cell["verdict"]) for cell in run.cells()} == {("npu:0", "pass"), ("npu:1", "wrong")}
    assert {user for card in "01" for user in (tmp_path / f"users{card}").read_text().split()} == {"alone"}


def test_another_plugin_device_works_by_its_name(tmp_path, npu):
    run = run_pytest(tmp_path, "--device=MLU:1", PADDLE, *SOFTMAX, environment=npu(EMULATED_TYPE="mlu"))
    assert (run.status, levels(run)) == (0, {"mlu:1": "default"})
    assert {cell["verdict"] for cell in run.cells()} == {"pass"}


@pytest.mark.slow
def test_a_short_budget_reaches_every_op_before_any_depth(tmp_path, npu):
    arguments = ("--device=npu:0", PADDLE, "--devcompat-op=avg_pool?d,softmax", "--devcompat-budget=40s")
    run = run_pytest(tmp_path, *arguments, environment=npu("* compile=0.5"))
    assert run.matrix["complete"]
    assert {cell["op"] for cell in run.cells(verdict="pass")} == {cell["op"] for cell in run.cells()}
    assert any("time budget was spent" in cell["reason"] for cell in run.cells(verdict="not-run"))
    assert all(cell["notes"] for cell in run.cells(verdict="pass", mode="eager") if cell["cases"] < 20)
    assert "left\n" in run.output
    assert "the time budget left" in run.summary
    assert "a new shape typically costs" in run.summary
