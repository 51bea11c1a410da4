"""What real releases broke and mended. They are installed into the usual cache, which takes 7 GB."""

import json

import pytest
from runs import run_devcompat

SELECTION = ("--dtype=float32", "--mode=eager")


def answer(folder, *arguments):
    done = run_devcompat(folder, *arguments, "--json")
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def known_changes(folder, old, new):
    changes = answer(folder, "diff", "devcompat-nightly", f"--from={old}", f"--to={new}")["changes"]
    return {(change["kind"], change["known"]) for change in changes}


@pytest.fixture(scope="module")
def paddle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle")
    answer(folder, "nightly", "paddle==3.0.0,3.3.1", "--op=index_select,getitem,masked_fill", *SELECTION)
    return folder


def test_from_paddle_3_0_0_to_3_3_1(paddle):
    assert known_changes(paddle, "3.0.0", "3.3.1") >= {
        ("fixed", "paddle-gather-gradient"),
        ("regression", "paddle-index-of-transposed-view"),
        ("regression", "paddle-masked-fill-value-gradient"),
    }


def test_bisect_names_the_release_that_broke_masked_fill(paddle):
    turns = answer(paddle, "bisect", "devcompat-nightly", "paddle-masked-fill-value-gradient", "--to=3.3.1")["turns"]
    assert turns == [{"appears": True, "release": "3.1.0", "previous": "3.0.0", "untested": []}]


def test_a_finding_is_replayed_with_another_framework(paddle, needs_mindspore):
    replayed = answer(paddle, "replay", "devcompat-nightly", "paddle-gather-gradient", "--framework=mindspore")
    assert {(f["replayed_with"].split()[0], f["result"]) for f in replayed["findings"]} == {("mindspore", "passes")}


def test_from_mindspore_2_8_0_to_2_10_0(tmp_path, needs_mindspore):
    answer(tmp_path, "nightly", "mindspore==2.8.0,2.10.0", "--op=cross_entropy", *SELECTION)
    assert ("fixed", "mindspore-mean-of-no-labels-gradient") in known_changes(tmp_path, "2.8.0", "2.10.0")
