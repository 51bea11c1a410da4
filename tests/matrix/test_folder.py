import json

import pytest

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import ReportFolder, write_script


def save_run(path, seed, complete=True):
    folder = ReportFolder(path)
    folder.claim()
    cells = [{"findings": [{"repro": write_script(path, "case", f"# {seed}")}]}]
    folder.save({"seed": seed, "complete": False, "cells": []})
    folder.save({"seed": seed, "complete": complete, "cells": cells})
    folder.release()


def seeds(path):
    return {file.name: json.loads(file.read_bytes())["seed"] for file in path.glob("*.json")}


def test_interrupted_runs_never_push_out_the_last_whole_matrix(tmp_path):
    for seed in (1, 2, 3):
        save_run(tmp_path, seed, complete=seed == 1)
    assert seeds(tmp_path) == {"matrix.json": 3, "matrix.interrupted.json": 2, "matrix.previous.json": 1}


def test_scripts_stay_while_any_matrix_names_them(tmp_path):
    save_run(tmp_path, 1)
    (tmp_path / "kept.json").write_text((tmp_path / "matrix.json").read_text(), encoding="utf-16")
    (tmp_path / "repro" / "mine.py").write_text("# mine")
    for seed in (2, 3, 4):
        save_run(tmp_path, seed)
    assert {script.read_text() for script in (tmp_path / "repro").iterdir()} == {"# 1", "# 3", "# 4", "# mine"}


def test_a_file_that_is_no_matrix_is_kept(tmp_path):
    (tmp_path / "matrix.json").write_bytes(b"\xff{cut")
    save_run(tmp_path, 1)
    assert (tmp_path / "matrix.previous.json").read_bytes() == b"\xff{cut"


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = ReportFolder(tmp_path)
    first.claim()
    with pytest.raises(SetupError, match="another run is writing"):
        ReportFolder(tmp_path).claim()
    first.release()
