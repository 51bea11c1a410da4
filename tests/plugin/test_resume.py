import json

import pytest
from runs import PADDLE_CPU, run_devcompat, run_pytest, with_softmax_fault

LOG_AND_FAULT = """
open(os.environ["CALLS"], "a").write(os.environ["RUN"] + ("-empty" if 0 in x.shape else "") + "\\n")
if x.shape[axis] > 16 and 0 not in x.shape: return real(x, axis) * 2"""


def test_a_stopped_run_goes_on_with_its_own_selection(tmp_path):
    environment = with_softmax_fault(tmp_path / "patch", LOG_AND_FAULT) | {"CALLS": str(tmp_path / "calls")}
    selection = ("--devcompat-op=softmax", "--devcompat-dtype=float32", "--devcompat-mode=eager")
    selection += ("-k", "last_axis or empty_batch")
    stopped = run_pytest(tmp_path / "run", *PADDLE_CPU, *selection, "-x", environment=environment | {"RUN": "first"})
    matrix, path = stopped.matrix, stopped.report / "matrix.json"
    assert not matrix["complete"]
    # How far the lane got before the stop is a matter of timing.
    matrix["cells"] = done = stopped.cells(variant="last_axis")
    path.write_text(json.dumps(matrix))

    other = run_pytest(stopped.folder, "--devcompat-resume", environment=environment | {"FLAGS_use_stride_kernel": "0"})
    assert other.status == pytest.ExitCode.USAGE_ERROR
    assert "FLAGS_use_stride_kernel: True -> 0" in other.output
    assert json.loads(path.read_text()) == matrix

    resumed = run_devcompat(stopped.folder, "run", "--resume", "--json", environment=environment | {"RUN": "second"})
    result, cells = json.loads(resumed.stdout), json.loads(path.read_text())["cells"]
    assert (resumed.returncode, result["complete"], len(result["findings"])) == (1, True, 2)
    assert ([own["variant"] for own in cells[:2]], cells[2:]) == (["empty_batch"] * 2, done)
    assert {call for call in (tmp_path / "calls").read_text().split() if "second" in call} == {"second-empty"}
    assert (stopped.report / done[0]["findings"][0]["repro"]).exists()
