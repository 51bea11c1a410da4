"""Whole nights are in tests/slow, since each environment takes seconds to make."""

import subprocess
from pathlib import Path

from matrices import devcompat


def test_a_slip_in_an_option_shows_before_anything_is_installed(tmp_path):
    result = devcompat("nightly", "--op=sofmax", "--cache", tmp_path / "cache", "--report", tmp_path / "report")
    assert (result.status, "Did you mean softmax" in result.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_each_release_is_tried_and_a_night_without_any_is_not_green(tmp_path):
    places = ("--cache", tmp_path / "cache", "--report", tmp_path / "report", "--python", tmp_path / "absent")
    result = devcompat("nightly", "paddle==3.10,3.9", "MindSpore==latest", "--json", *places)
    assert (result.status, result.json["matrix"]) == (2, None)
    assert [own["release"] for own in result.json["releases"]] == ["mindspore newest", "paddle 3.9", "paddle 3.10"]
    assert all("is not a usable Python" in own["result"] for own in result.json["releases"])


def test_the_workflow_is_valid(actionlint):
    workflow = Path(__file__).parents[2] / ".github" / "workflows" / "nightly.yml"
    checked = subprocess.run([actionlint, workflow], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
