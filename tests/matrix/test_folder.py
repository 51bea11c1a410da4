import json

import pytest
from matrices import cell, finding, records, target

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import ReportFolder, write_script


def save_run(path, seed, complete=True, baseline=None):
    folder = ReportFolder(path)
    if baseline:
        folder.take_baseline(baseline)
    folder.claim()
    failing = cell(finding(repro=write_script(path, "case", f"# {seed}")))
    folder.save(records(seed=seed, complete=False))
    folder.save(records(target(failing), seed=seed, complete=complete))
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


def test_a_script_that_is_the_users_or_that_the_user_has_edited_is_kept(tmp_path):
    save_run(tmp_path, 1)
    (edited,) = (tmp_path / "repro").iterdir()
    edited.write_text("# edited")
    (tmp_path / "repro" / "bug_1234567890.py").write_text("# mine")
    for seed in (2, 3, 4):
        save_run(tmp_path, seed)
    assert {script.read_text() for script in (tmp_path / "repro").iterdir()} == {"# edited", "# mine", "# 3", "# 4"}


@pytest.mark.parametrize("name", ["matrix", "matrix.previous", "matrix.interrupted", "matrix.baseline"])
def test_a_file_that_is_no_matrix_is_refused(tmp_path, name):
    (tmp_path / f"{name}.json").write_text('{"include": ["py311"]}')
    with pytest.raises(SetupError, match=f"{name}.json is there already"):
        save_run(tmp_path, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"include": ["py311"]}']


def test_a_run_never_replaces_the_file_that_is_its_baseline(tmp_path):
    for seed in (1, 2):
        save_run(tmp_path, seed)
    for seed in (3, 4):
        save_run(tmp_path, seed, baseline=tmp_path / "matrix.previous.json")
    assert seeds(tmp_path) == {"matrix.json": 4, "matrix.previous.json": 1}


def test_a_stopped_run_is_not_the_folders_baseline(tmp_path):
    save_run(tmp_path, 1)
    save_run(tmp_path, 2, complete=False)
    save_run(tmp_path, 3, complete=False, baseline=tmp_path)
    assert json.loads(ReportFolder(tmp_path).take_baseline(tmp_path).read_bytes())["seed"] == 1


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = ReportFolder(tmp_path)
    first.claim()
    with pytest.raises(SetupError, match="another run is writing"):
        ReportFolder(tmp_path).claim()
    first.release()
