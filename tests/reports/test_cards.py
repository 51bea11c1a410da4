"""Identical cards share the work. Each report must let the reader tell a bad card from a bad kernel."""

import csv
import io
from pathlib import Path

import pytest
from matrices import cell, devcompat, finding, records, save, target

from pytest_devcompat.matrix.verdicts import is_red
from pytest_devcompat.reports.summary import summarise

BAD_KERNEL = finding(on_cpu="passes", other_card={"device": "npu:1", "result": "same"})
BAD_CARD = finding(on_cpu="passes", other_card={"device": "npu:1", "result": "passes"})
CARDS = [
    target(cell(BAD_KERNEL, ran_on="npu:2"), cell(op="relu", ran_on="npu:1"), device="npu:0"),
    target(device="npu:1"),
    target(device="npu:2"),
    target(cell(BAD_CARD), cell(BAD_CARD, op="sum"), device="npu:5"),
]
SUSPICION = "paddle 3.3.1 on npu:5 fails cases that are right on npu:1 (2 cells of softmax, sum)"


def summary(*targets, fails=is_red):
    return [text for text, _ in summarise(records(*targets), Path("run"), {}, fails, width=120)]


def suspects(*targets):
    return [line for line in summary(*targets) if line.startswith("SUSPECT CARD")]


def test_the_summary_tells_a_bad_kernel_from_a_bad_card():
    lines = summary(*CARDS)
    kernel = lines.index("FAILED softmax, forward: wrong; fine on CPU; npu:1 fails too")
    assert lines[kernel + 1] == "  paddle 3.3.1 on npu:0; 1 cell in float32, computed on npu:2"
    card = lines.index("FAILED softmax, forward: wrong; fine on CPU; fine on npu:1, so the card is the likely cause")
    assert lines[card + 1] == "  paddle 3.3.1 on npu:5; 1 cell in float32"
    assert suspects(*CARDS) == [f"SUSPECT CARD: {SUSPICION}"]


def test_a_fault_of_the_kernel_is_told_once_for_the_cards_of_one_machine():
    cards = [target(cell(BAD_KERNEL), device=f"npu:{index}") for index in (0, 2, 3)]
    lines = summary(*cards)
    assert [line[:6] for line in lines].count("FAILED") == 1
    assert lines[1] == "  paddle 3.3.1 on npu:0, npu:2, npu:3; 3 cells in float32"
    lines = summary(*cards, target(cell(BAD_KERNEL), device="npu:0", host="bbbbbbbb"))
    assert [line[:6] for line in lines].count("FAILED") == 2


@pytest.mark.parametrize("result", ["same", "differs"])
def test_a_card_is_not_suspect_if_the_other_card_fails_too(result):
    failing = finding(other_card={"device": "npu:1", "result": result})
    assert suspects(target(cell(failing), device="npu:0")) == []


def test_the_suspect_is_the_card_that_computed_the_cell():
    shared = target(cell(BAD_CARD, ran_on="npu:5"), device="npu:0")
    of_another_machine = target(device="npu:5", host="bbbbbbbb")
    (line,) = suspects(of_another_machine, shared, target(device="npu:5"))
    assert line.startswith("SUSPECT CARD: paddle 3.3.1 on npu:5 at aaaaaaaa fails")
    (line,) = suspects(shared)
    assert line.startswith("SUSPECT CARD: paddle 3.3.1 on npu:0 (computed on npu:5) fails")


def test_a_suspect_is_named_even_if_a_baseline_forgives_its_findings():
    lines = summary(*CARDS, fails=lambda cell, finding: False)
    assert lines[:2] == ["No cell failed.", f"SUSPECT CARD: {SUSPICION}"]


def test_a_limit_names_the_card_that_computed_it():
    imprecise = finding("imprecise", on_cpu="passes", other_card={"device": "npu:1", "result": "differs"})
    lines = summary(target(cell(imprecise, ran_on="npu:2"), device="npu:0"))
    assert "npu:2 imprecise: softmax (float32; npu:1 fails in another way): output is 1, expected 2" in lines


def test_markdown_keeps_the_bad_card_apart_from_a_like_fault_of_the_kernel(tmp_path):
    text = devcompat("report", save(tmp_path, *CARDS), "--format=markdown", "-o", "-").out
    assert f"> **Suspect card:** {SUSPICION}\n" in text
    items = [line.partition("<br>")[0] for line in text.splitlines() if line.startswith("- **wrong** softmax")]
    assert [item.partition("paddle 3.3.1 on ")[2] for item in items] == [
        "npu:0 (computed on npu:2); fine on CPU; npu:1 fails too",
        "npu:5; fine on CPU; fine on npu:1, so the card is the likely cause",
    ]


def test_csv_has_a_column_for_each(tmp_path):
    text = devcompat("report", save(tmp_path, *CARDS), "--format=csv", "-o", "-").out
    rows = csv.DictReader(io.StringIO(text, newline=""))
    assert [(row["device"], row["op"], row["ran_on"], row["on_cpu"], row["other_card"]) for row in rows] == [
        ("npu:0", "softmax", "npu:2", "passes", "same on npu:1"),
        ("npu:0", "relu", "npu:1", "", ""),
        ("npu:5", "softmax", "", "passes", "passes on npu:1"),
        ("npu:5", "sum", "", "passes", "passes on npu:1"),
    ]


def test_a_csv_report_is_replaced_with_or_without_these_columns(tmp_path):
    path = save(tmp_path, *CARDS)
    report = tmp_path / "matrix.csv"
    report.write_text(
        "target,machine,framework,version,device,op,variant,dtype,mode,phase,verdict,api,reason,cases,"
        "known,condition,message,workarounds,repro\n"
    )
    for _ in range(2):
        assert devcompat("report", path, "--format=csv").status == 0
        assert "passes on npu:1" in report.read_text()


def test_a_query_shows_both(tmp_path):
    path = save(tmp_path, *CARDS)
    assert "npu:1 fails too (computed on npu:2)\n" in devcompat("query", path, "softmax").out
    (answer,) = devcompat("query", path, "softmax", "--device=npu:0", "--json").json["answers"]
    (found,) = answer["findings"]
    assert (found["ran_on"], found["other_card"]) == ("npu:2", {"device": "npu:1", "result": "same"})


def test_the_odd_one_out_is_the_card_that_computed_the_cell(tmp_path):
    cards = [target(cell(finding(), ran_on="npu:2"), device="npu:0")]
    cards += [target(cell(), device="npu:1"), target(device="npu:2"), target(cell(), device="npu:3")]
    (odd,) = devcompat("report", save(tmp_path, *cards), "--json").json["outliers"]
    assert odd["name"] == "paddle 3.3.1 on npu:2"


def test_cards_that_compile_as_slowly_share_a_line():
    timing = {"op": "softmax", "mode": "eager", "first_call": 3.0, "new_shape": 2.0}
    timings = [timing | {"target": target_id} for target_id, _, _ in CARDS[:3]]
    lines = [text for text, _ in summarise(records(*CARDS, timings=timings), Path("run"), {}, is_red, width=120)]
    assert [line for line in lines if "new shape" in line] == [
        "paddle 3.3.1 on npu:0, npu:1, npu:2: a new shape typically costs 2.0 s, and a first call up to 3.0 s (softmax)"
    ]
