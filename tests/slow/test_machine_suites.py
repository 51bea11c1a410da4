"""The machine suites on MindSpore's releases. DEVCOMPAT_OLD_ENVS holds `mindspore270`, which tox makes."""

import json
import os
import sys
from pathlib import Path

from runs import run_pytest, with_framework_patched

MINDSPORE = ("--device=cpu", "--devcompat-framework=mindspore", "--devcompat-op=cold_start")
KNOWN = "mindspore-eager-training-leaks"


def checks(folder, python, *arguments, environment=None):
    run = run_pytest(folder, *MINDSPORE, f"--devcompat-python={python}", *arguments, environment=environment)
    found = json.loads((run.report / "machine.json").read_text())["checks"]
    print(run.output)
    return run.status, {check["check"]: (check["verdict"], check["known"]) for check in found}


def test_the_newest_release_leaks_and_has_no_other_fault(tmp_path):
    status, found = checks(tmp_path, sys.executable, "-m", "machine")
    assert [found.pop(name) for name in ("fixed_shapes", "changing_shapes")] == [("leak", KNOWN)] * 2
    assert (status, found.pop("copies")[0], set(found.values())) == (0, "not-run", {("pass", None)})


def test_release_2_7_does_not_leak(tmp_path):
    python = Path(os.environ["DEVCOMPAT_OLD_ENVS"], "mindspore270", "bin", "python")
    assert checks(tmp_path, python, "-m", "long_runs") == (
        0,
        dict.fromkeys(("fixed_shapes", "changing_shapes"), ("pass", None)),
    )


def test_the_known_leak_does_not_hide_a_new_one(tmp_path):
    patch = """
        import mindspore as ms
        kept, real = [], ms.ops.square
        ms.ops.square = lambda x: kept.append(bytearray(b"x") * 4096) or real(x)
    """
    environment = with_framework_patched(tmp_path / "patch", "mindspore", patch)
    found = checks(tmp_path / "run", sys.executable, "-m", "long_runs", "-k", "fixed", environment=environment)
    assert found == (1, {"fixed_shapes": ("leak", None)})
