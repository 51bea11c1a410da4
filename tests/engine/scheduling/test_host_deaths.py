"""A host process that dies costs its job, which is tried again, and never the run."""

import textwrap

import pytest
from runs import OWN_VARIANTS, PADDLE_CPU, run_pytest

from pytest_devcompat.engine.scheduling.dispatcher import ATTEMPTS

SELECTION = (
    *OWN_VARIANTS,
    *PADDLE_CPU,
    "--devcompat-op=relu,log_softmax",
    "--devcompat-dtype=float32",
    "--devcompat-mode=eager",
)
DEATHS = {
    "killed": "os.kill(os.getpid(), signal.SIGKILL)",
    "out of memory": "raise MemoryError",
}


def run_with_deaths(folder, death, times):
    """The reference of log_softmax dies the first so many times that it is called for a case."""
    extension = f"""
        import os, pathlib, signal, traceback
        from pytest_devcompat.extension import Extension
        from pytest_devcompat.ops.definitions import softmax

        real = softmax.log_probabilities

        def dying(x, axis):
            deaths = pathlib.Path({str(folder / "deaths")!r})
            is_planning = any(frame.filename.endswith("selection.py") for frame in traceback.extract_stack())
            if not is_planning and len(deaths.read_text()) < {times}:
                deaths.write_text(deaths.read_text() + "x")
                {death}
            return real(x, axis)

        softmax.log_probabilities = dying
        EXTENSION = Extension()
    """
    (folder / "deaths").touch()
    (folder / "dying.py").write_text(textwrap.dedent(extension))
    return run_pytest(folder, *SELECTION, "--devcompat-extension=dying.py")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return run_pytest(tmp_path_factory.mktemp("healthy"), *SELECTION, "--devcompat-jobs=1")


@pytest.mark.xdist_group("host_deaths")
@pytest.mark.parametrize("death", DEATHS)
def test_the_job_is_tried_again_and_gives_the_same_cells(tmp_path, healthy, death):
    run = run_with_deaths(tmp_path, DEATHS[death], times=ATTEMPTS - 1)
    assert (tmp_path / "deaths").read_text() == "x" * (ATTEMPTS - 1)
    assert (run.status, run.matrix["problems"]) == (0, [])
    assert run.cells() == healthy.cells()


def test_a_job_that_kills_each_host_is_given_up_and_blames_no_framework(tmp_path):
    run = run_with_deaths(tmp_path, DEATHS["killed"], times=1000)
    assert {cell["reason_kind"] for cell in run.cells(op="log_softmax")} == {"own-fault"}
    assert {cell["verdict"] for cell in run.cells(op="relu")} == {"pass"}
    (problem,) = run.matrix["problems"]
    assert "3 times in log_softmax, a host process was killed by SIGKILL" in problem
    assert (run.status, run.matrix["complete"]) == (1, True)
    assert "log: devcompat-report/devcompat.log" in run.summary
