"""`devcompat soak` and `devcompat batch`, on real jobs."""

import json
import os
import pty
import subprocess
import sys

import psutil
import pytest
from runs import run_devcompat

from pytest_devcompat.monitor.batch import largest_that_fits
from pytest_devcompat.monitor.samples import Sampler
from pytest_devcompat.system import cards

LEAK = """
import time
kept, started = [], time.monotonic()
while True:  # by the clock, so that a busy machine gives the same slope
    kept += [bytearray(b"x") * 100_000 for _ in range(int(100 * (time.monotonic() - started)) - len(kept))]
    time.sleep(0.05)
"""


def soak(folder, script, *options):
    done = run_devcompat(folder, "soak", "--json", *options, "--", sys.executable, "-c", script)
    return done, json.loads(done.stdout)


def test_a_leak_in_a_child_process_fails_and_is_plotted(tmp_path):
    parent = (
        f"import subprocess, sys\nprint(subprocess.Popen([sys.executable, '-c', {LEAK!r}]).pid)\nimport os; os.wait()"
    )
    done, result = soak(tmp_path, parent, "--duration=5", "--interval=0.1", "--leak=2MB")
    assert (done.returncode, [finding["kind"] for finding in result["findings"]]) == (1, ["leak"])
    assert '<polyline class="leak"' in (tmp_path / "devcompat-report" / "soak.html").read_text()
    child = int((tmp_path / "devcompat-report" / "soak.log").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_job_that_is_large_but_steady_passes(tmp_path):
    done, result = soak(tmp_path, "import time\nkept = b'x' * 100_000_000\ntime.sleep(4)\nprint('top-1 error: 0.2')")
    assert (done.returncode, result["findings"], result["notes"]) == (0, [], [])
    assert max(value for _, value in result["series"]["host memory"]) > 100_000_000


def test_a_fatal_error_fails_a_job_that_exits_with_0(tmp_path):
    line = "EE9999: <script>rtAicpuKernelLaunchWithFlag execute failed, reason=[alloc memory error]"
    done, result = soak(tmp_path, f"print({line!r}); print('Training finished')")
    (finding,) = result["findings"]
    assert (done.returncode, result["status"], finding["kind"]) == (1, 0, "out-of-memory")
    assert (finding["false_success"]["message"], line in done.stderr) == ("Training finished", True)
    assert "<script>" not in (tmp_path / "devcompat-report" / "soak.html").read_text()


@pytest.mark.parametrize(
    ("script", "options", "status", "kinds"),
    [
        ("raise SystemExit(3)", (), 1, ["exit-status"]),
        ("print('[ERROR] one image was skipped')", (), 0, ["other"]),
        ("import time; time.sleep(99)", ("--duration=0.5",), 2, []),
        ("import time; kept = b'x' * 90_000_000; time.sleep(99)", ("--memory-cap=64MB",), 1, ["out-of-memory"]),
    ],
)
def test_other_endings(tmp_path, script, options, status, kinds):
    done, result = soak(tmp_path, script, *options)
    assert (done.returncode, [finding["kind"] for finding in result["findings"]]) == (status, kinds)


def test_a_terminal_gets_a_live_view_and_ctrl_c_still_gives_a_report(tmp_path):
    ours, theirs = pty.openpty()
    job = [sys.executable, "-c", "import time; print('[bold]step 1'); time.sleep(99)"]
    command, shown = [sys.executable, "-m", "pytest_devcompat", "soak", "--", *job], b""
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as run:
        os.close(theirs)
        while not (b"host memory" in shown and b"[bold]step 1" in shown):
            shown += os.read(ours, 4096)
        run.terminate()
        while b"report:" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert (run.returncode, b"The job was stopped" in shown, b"Too little was seen" in shown) == (2, True, True)


@pytest.mark.parametrize(
    ("holder", "busy_before", "name", "is_judged"),
    [
        (os.getpid(), True, "npu:0 memory", True),
        (2**30, False, "npu:0 memory in all", True),
        (1, False, "npu:0 memory in all", False),
        (2**30, True, "npu:0 memory in all", False),
    ],
    ids=["its own process", "in a container", "another job came", "another job was there"],
)
def test_a_cards_memory_is_judged_only_where_it_is_the_jobs(monkeypatch, holder, busy_before, name, is_judged):
    before = cards.Survey([cards.Card("910B", 30000 * busy_before, 32768)])
    monkeypatch.setattr(cards, "survey", lambda kind: before if kind == "npu" else cards.Survey())
    sampler = Sampler()
    sampler.sample_card("npu:0", cards.Card("910B", 900, 32768, [cards.Holder(holder, "python", 900)]), {os.getpid()})
    assert (sampler.series[name].latest, sampler.series[name].is_the_jobs) == (900 << 20, is_judged)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (("soak",), "name the job"),
        (("soak", "--", "python train.py"), "a word of its own"),
        (("soak", "--steps=3", "--", "true"), "unknown option --steps=3"),
        (("batch", "--", "true"), "must have {batch}"),
        (("batch", "--", sys.executable, "-c", "[][{batch}]"), "not for want of memory: IndexError"),
    ],
)
def test_bad_input(tmp_path, arguments, phrase):
    done = run_devcompat(tmp_path, *arguments)
    assert (done.returncode, phrase in done.stderr) == (2, True), done


def test_the_search_finds_every_limit_and_never_tries_far_beyond_it():
    for limit in range(70):
        tried = []
        found = largest_that_fits(lambda size, limit=limit, tried=tried: tried.append(size) or size <= limit, 8, 64)
        assert (found, max(tried) <= max(8, 2 * limit)) == (min(limit, 64), True)


def test_the_largest_batch_on_a_card(tmp_path, npu):
    """The emulated card has 1 GB. Its memory is not touched, so the host gives none."""
    script = "import paddle; paddle.set_device('npu'); paddle.empty([{batch}, 100_000_000])"
    arguments = ("batch", "--json", "--start=2", "--most=3", "--", sys.executable, "-c", script)
    done = run_devcompat(tmp_path, *arguments, environment=npu())
    result = json.loads(done.stdout)
    assert (done.returncode, result["batch"], [trial["fits"] for trial in result["trials"]]) == (0, 2, [True, False])


def test_the_cap_ends_a_batch_that_would_fill_the_host(tmp_path):
    script = "import time; kept = b'x' * {batch} * 40_000_000; time.sleep(99 * ({batch} > 1))"
    done = run_devcompat(tmp_path, "batch", "--start=1", "--memory-cap=70MB", "--", sys.executable, "-c", script)
    assert (done.returncode, done.stdout.strip()) == (0, "The largest batch that fits is 1.")
