"""Installs from outside the checkout, into environments of their own."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from runs import run_pytest

CHECKOUT = Path(__file__).parents[2]


def pip(python, *arguments):
    return subprocess.run([python, "-m", "pip", *arguments], check=True, capture_output=True, text=True).stdout


def versions(python):
    return {package["name"]: package["version"] for package in json.loads(pip(python, "list", "--format=json"))}


@pytest.mark.parametrize("source", ["wheels with no network", "git"])
def test_it_runs_in_an_empty_folder_and_leaves_numpy_1_alone(tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    pip(python, "install", "numpy==1.26.4")
    before = versions(python)
    if source == "git":
        pip(python, "install", f"git+{CHECKOUT.as_uri()}")
    else:
        pip(python, "wheel", "--wheel-dir", tmp_path / "wheels", CHECKOUT)
        pip(python, "install", "--no-index", "--find-links", tmp_path / "wheels", "pytest-devcompat")
    assert before.items() <= versions(python).items()
    arguments = ("--device=cpu", "--devcompat-level=smoke", f"--devcompat-python={sys.executable}")
    run = run_pytest(tmp_path / "empty", *arguments, python=python)
    assert (run.status, run.matrix["complete"]) == (0, True)
    assert len(run.cells(verdict="pass")) > 30
