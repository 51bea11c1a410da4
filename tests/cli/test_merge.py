import itertools
import json

import pytest
from matrices import FIRST_RELEASE, cell, devcompat, finding, not_run, save, target
from runs import read_matrix


def merged(tmp_path, *paths):
    result = devcompat("merge", *paths, "-o", tmp_path / "all", "--json")
    return result, read_matrix(tmp_path / "all" / "matrix.json")


def test_machines_are_named_for_their_files_and_the_odd_one_is_found(tmp_path):
    paths = [
        save(
            tmp_path / name / "devcompat-report", target(own, device="npu:0", host=name * 8, toolkit={"driver": driver})
        )
        for name, own, driver in (("a", cell(), "24"), ("b", cell(finding()), "23"), ("c", cell(), "24"))
    ]
    result, matrix = merged(tmp_path, *paths)
    assert (result.status, len(matrix["cells"])) == (0, 3)
    (odd,) = result.json["outliers"]
    assert odd["name"] == "paddle 3.3.1 on npu:0 at b"
    assert (odd["ops"], odd["environment"]) == (["softmax forward: wrong, peers pass"], ["driver: 24 -> 23"])
    assert (tmp_path / "all" / "repro" / "paddle_0123456789.py").read_text() == "# the script"


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        ([cell(), cell(finding())], [1]),
        ([cell(), cell(finding()), cell(finding())], [0]),
        ([cell(finding()), cell(cases=5), cell(cases=5)], []),
        ([cell(finding(cases=20)), cell(cases=5), cell(cases=5)], [0]),
        ([cell(), cell(), not_run()], []),
        ([cell(), cell(), cell(finding(known="mindspore-sum-of-nothing"))], []),
        ([cell(), cell(), cell(finding(blame="intermittent"))], [2]),
    ],
)
def test_which_card_is_odd(tmp_path, cells, odd):
    path = save(tmp_path / "run", *(target(own, device=f"npu:{index}") for index, own in enumerate(cells)))
    assert [int(outlier["name"][-1]) for outlier in merged(tmp_path, path)[0].json["outliers"]] == odd


def test_releases_are_no_peers_but_a_host_that_lags_is(tmp_path):
    old = target(cell(finding()), version="3.0.0")
    assert merged(tmp_path, save(tmp_path / "releases", old, target(cell())))[0].json["outliers"] == []
    fleet = save(tmp_path / "fleet", old, target(cell(), host="bbbbbbbb"), target(cell(), host="cccccccc"))
    assert [odd["environment"] for odd in merged(tmp_path, fleet)[0].json["outliers"]] == [["paddle: 3.3.1 -> 3.0.0"]]


@pytest.mark.parametrize("order", list(itertools.permutations("abc")))
def test_a_conflict_keeps_every_result(tmp_path, order):
    cells = {"a": cell(), "b": cell(finding()), "c": cell(finding("crash", symptom="death"))}
    result, matrix = merged(tmp_path, *(save(tmp_path / name, target(cells[name])) for name in order))
    (only,), (conflict,) = matrix["cells"], matrix["conflicts"]
    assert (result.status, only["verdict"]) == (1, "crash")
    assert [f["verdict"] for f in only["findings"]] == ["crash", "wrong"]
    assert sorted(conflict["results"]) == ["a: pass", "b: wrong (value)", "c: crash (death)"]
    again = devcompat("merge", tmp_path / "all", "-o", tmp_path / "again.json")
    assert (again.status, "a: pass" in again.out) == (1, True)


def test_parts_of_one_run_join_without_conflict(tmp_path):
    first = save(tmp_path / "a", target(cell(finding()), not_run(op="relu")), complete=False)
    result, matrix = merged(tmp_path, first, save(tmp_path / "b", target(cell(finding()), cell(op="relu"))))
    assert (result.status, matrix["complete"]) == (0, False)
    assert [(own["op"], own["verdict"], len(own["findings"])) for own in matrix["cells"]] == [
        ("relu", "pass", 0),
        ("softmax", "wrong", 1),
    ]


def test_the_same_id_in_another_environment_is_another_target(tmp_path):
    other = save(tmp_path / "b", target(cell(finding()), flags={"FLAGS_use_mkldnn": "1"}))
    result, matrix = merged(tmp_path, save(tmp_path / "a", target(cell())), other)
    assert (result.status, [own["verdict"] for own in matrix["cells"]]) == (0, ["pass", "wrong"])
    assert "FLAGS_use_mkldnn: unset -> 1" in matrix["notes"][0]


def test_a_script_that_was_left_behind_is_noted(tmp_path):
    path = save(tmp_path / "a", target(cell(finding(repro="repro/gone.py"))))
    assert "1 of the scripts were not beside" in merged(tmp_path, path)[1]["notes"][0]


def test_the_first_releases_matrix_merges_whole(tmp_path):
    result, matrix = merged(tmp_path, FIRST_RELEASE)
    assert (result.status, len(matrix["cells"]), len(list((tmp_path / "all" / "repro").iterdir()))) == (0, 4124, 1059)
    changes = devcompat("diff", FIRST_RELEASE, tmp_path / "all", "--json")
    assert (changes.status, json.dumps(changes.json["changes"] + changes.json["unconfirmed"])) == (0, "[]")
