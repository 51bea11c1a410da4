import pytest
from matrices import FIRST_RELEASE, cell, devcompat, finding, not_run, save, target


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = finding("unsupported", cases=3, workarounds=["use float32"])
    on_card = [
        *(cell(), cell(refused, dtype="float16", cases=3), not_run(dtype="bfloat16")),
        *(cell(finding("fallback"), dtype="float64"), cell(op="gelu")),
        cell(finding(condition="when rank >= 3"), op="gelu", phase="backward"),
        cell(refused, op="take", cases=3),
        cell(op="take", variant="index_too_large", computed_on_device=0, notes=["refused: out of range"]),
    ]
    save(tmp_path / "devcompat-report", target(cell(dtype="float16")), target(*on_card, device="npu:0"))
    return tmp_path


@pytest.mark.parametrize(
    ("words", "status", "answers"),
    [
        ("softmax --dtype=FP32", 0, ["yes"]),
        ("softmax --dtype=float16", 1, ["yes", "no"]),
        ("devcompat-report softmax --dtype float16 --device cpu", 0, ["yes"]),
        ("--device=Ascend paddle.nn.functional.softmax --dtype=float64", 1, ["with limits"]),
        ("softmax --dtype=bf16", 2, ["unknown"]),
        ("gel*", 1, ["partly"]),
        ("gelu --phase=forward", 0, ["yes"]),
        ("take", 1, ["no"]),
    ],
)
def test_answers(folder, words, status, answers):
    result = devcompat("query", *words.split(), "--json")
    assert (result.status, [answer["answer"] for answer in result.json["answers"]]) == (status, answers)


@pytest.mark.parametrize(
    ("other", "complete", "answer"),
    [
        (not_run(phase="backward"), True, "unknown"),
        (cell(phase="backward"), False, "unknown"),
        (not_run("softmax has no argument for this variant's dilation", variant="dilated"), True, "yes"),
    ],
)
def test_a_pass_in_part_of_a_run_is_no_yes(tmp_path, other, complete, answer):
    result = devcompat("query", save(tmp_path, target(cell(), other), complete=complete), "softmax", "--json")
    assert [own["answer"] for own in result.json["answers"]] == [answer]


def test_an_answer_has_the_condition_the_workaround_and_the_script(folder):
    text = devcompat("query", "gelu,softmax").out
    for part in (
        "wrong when rank >= 3",
        "tried, and right: use float32",
        "devcompat-report/repro/paddle_0123456789.py",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("query sofmax", "Did you mean softmax"),
        ("query softmax --dtype=flaot16", "Did you mean float16"),
        ("query softmax --device=gpu", "has no such cell"),
        ("query", "name an op"),
        ("qeury softmax", "Did you mean query"),
        ("diff devcompat-report", "name two matrices"),
        ("diff devcompat-report --from=3.3.1 --to=3.3.2", "Did you mean 3.3.1"),
        ("diff devcompat-report devcompat-report --op=conv2d", "nothing to compare with"),
        ("report --format=pdf", "Choose from html"),
        ("report -o report.txt", "takes one format"),
        ("report -o devcompat-report/matrix.json --format=csv", "is the matrix itself"),
        ("replay paddle-no-such-defect", "unknown known defect"),
        ("nightly paddel", "Did you mean paddle"),
        ("nightly paddle==--pre", "cannot read the version"),
    ],
)
def test_a_slip_gets_a_message(folder, words, phrase):
    result = devcompat(*words.split())
    assert (result.status, result.out) == (2, "")
    assert phrase in result.err


def test_the_first_releases_matrix_answers():
    result = devcompat("query", FIRST_RELEASE, "avg_pool2d", "--framework=mindspore", "--dtype=float64")
    assert (result.status, "mindspore 2.10.0 on cpu: partly" in result.out) == (1, True)


def test_diff_shows_each_kind_of_change_beside_the_environment(tmp_path):
    before = [cell(), cell(finding(), op="gelu"), cell(op="relu"), cell(finding("crash"), op="take")]
    after = [cell(finding()), cell(op="gelu"), cell(finding("error"), op="take")]
    path = save(tmp_path, target(*before, version="3.0.0"), target(*after))
    result = devcompat("diff", path, "--from=3.0.0", "--to=3.3.1")
    assert result.status == 1
    assert [line.partition(" (")[0] for line in result.out.splitlines() if not line.startswith("    ")] == [
        "paddle 3.0.0 on cpu -> paddle 3.3.1 on cpu: 1 regressed, 1 lost, 1 changed, 1 fixed",
        "  environment: paddle: 3.0.0 -> 3.3.1",
        "  REGRESSION softmax forward: pass -> wrong",
        "  LOST COVERAGE relu forward: pass -> absent",
        "  CHANGED take forward: crash -> error",
        "  fixed gelu forward: wrong -> pass",
    ]
    assert devcompat("diff", path, "--from=3.0.0", "--to=3.3.1", "--op=gelu").status == 0


def test_matrices_with_nothing_in_common_are_not_called_unchanged(tmp_path):
    result = devcompat(
        "diff", save(tmp_path / "a", target(cell())), save(tmp_path / "b", target(cell(), device="npu:0"))
    )
    assert (result.status, "no two targets share" in result.err) == (2, True)
