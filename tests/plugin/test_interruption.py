import contextlib
import shutil
import signal
import time

import psutil
import pytest
from runs import PADDLE_CPU, read_matrix, run_pytest, start_pytest, with_modules, with_paddle_patched

HANG = """
    def hang(x, axis):
        open(os.environ["HANGING"], "w").close()
        time.sleep(1000)

    F.softmax = hang
"""


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    run = run_pytest(tmp_path_factory.mktemp("earlier"), *PADDLE_CPU, "--devcompat-op=cold_start")
    assert run.matrix["complete"]
    return run


@pytest.mark.xdist_group("interruption")
@pytest.mark.parametrize(
    ("stop", "xdist"),
    [
        (signal.SIGINT, ()),
        (signal.SIGTERM, ()),
        (signal.SIGKILL, ()),
        pytest.param(signal.SIGTERM, ("-n2",), marks=pytest.mark.slow),
        (signal.SIGKILL, ("-n2",)),
    ],
)
def test_a_stopped_run_leaves_a_valid_matrix_the_earlier_one_and_no_worker(tmp_path, earlier, stop, xdist):
    report = shutil.copytree(earlier.report, tmp_path / "run" / earlier.report.name)
    (tmp_path / "scratch").mkdir()
    environment = with_paddle_patched(tmp_path / "patch", HANG)
    environment |= {"HANGING": str(tmp_path / "hanging"), "TMPDIR": str(tmp_path / "scratch")}
    arguments = (
        *PADDLE_CPU,
        *xdist,
        "--devcompat-op=cold_start,avg_pool2d,softmax",
        "-k",
        "cold or axis or ric_strides",
    )
    with start_pytest(report.parent, *arguments, environment=environment) as process:
        wait_until((tmp_path / "hanging").exists)
        wait_until((report / "matrix.previous.json").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        output = process.communicate()[0]
    assert process.returncode != 0
    assert ("INCOMPLETE" in output) == (stop != signal.SIGKILL)
    matrix = read_matrix(report / "matrix.json")
    assert not matrix["complete"]
    assert matrix["cells"]
    assert not any(cell["op"] == "softmax" for cell in matrix["cells"]), "a worker that we kill is no finding"
    assert read_matrix(report / "matrix.previous.json") == earlier.matrix
    assert len(family) >= 3
    wait_until(lambda: not any(map(is_running, family)))
    wait_until(lambda: not list((tmp_path / "scratch").glob("devcompat-*")))


def test_a_run_that_is_stopped_while_a_framework_loads(tmp_path):
    slow_import = f"import time; open({str(tmp_path / 'loading')!r}, 'w').close(); time.sleep(1000)"
    environment = with_modules(tmp_path / "modules", paddle=slow_import)
    with start_pytest(tmp_path / "run", *PADDLE_CPU, environment=environment) as process:
        wait_until((tmp_path / "loading").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.communicate()
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert not read_matrix(tmp_path / "run" / "devcompat-report" / "matrix.json")["complete"]
    assert not any(map(is_running, family))


def test_a_second_signal_during_the_first_does_not_make_the_matrix_complete(tmp_path):
    signals = """
        def pytest_runtest_teardown():
            raise KeyboardInterrupt

        def pytest_keyboard_interrupt():
            raise KeyboardInterrupt
    """
    arguments = (*PADDLE_CPU, "--devcompat-op=relu", "--devcompat-level=smoke", "-p", "signals")
    run = run_pytest(tmp_path / "run", *arguments, environment=with_modules(tmp_path / "modules", signals=signals))
    assert run.matrix["complete"] is False
