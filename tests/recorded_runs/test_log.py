"""The log of a run."""

import io
from pathlib import Path

from runs import PADDLE_CPU, run_pytest, with_softmax_fault

from pytest_devcompat.runs import log
from pytest_devcompat.runs.log import RunLog

SOFTMAX = (*PADDLE_CPU, "--devcompat-op=softmax", "--devcompat-level=smoke")


def write(path, *entries, append=False):
    run_log = RunLog()
    run_log.open(path, append)
    for entry in entries:
        run_log.write(entry)
    run_log.close()
    return path.read_text(encoding="utf-8")


def test_it_has_what_a_worker_printed_before_it_died_and_v_shows_it(tmp_path):
    environment = with_softmax_fault(tmp_path / "patch", "os.write(2, '驱动 EZ9999\\n'.encode()); os.abort()")
    run = run_pytest(tmp_path / "run", *SOFTMAX, "-v", environment=environment)
    text = (run.report / "devcompat.log").read_text(encoding="utf-8")
    for phrase in ("printed:\n    驱动 EZ9999", "is lost: the process was killed by SIGABRT", "on cpu: forward crash"):
        assert phrase in text
        assert phrase in run.output
    assert "the run has ended:" in text


def test_it_is_kept_but_not_shown_without_v_and_also_comes_from_xdists_worker(tmp_path):
    run = run_pytest(tmp_path, *SOFTMAX, "-n1")
    assert "softmax any_axis float32 eager on cpu: forward pass" in (run.report / "devcompat.log").read_text()
    assert "on cpu: forward pass" not in run.output


def test_a_run_that_cannot_start_says_why_in_it(tmp_path):
    run = run_pytest(tmp_path, "--device=cpu", "--devcompat-python=no-such-python")
    assert "the run cannot start: --devcompat-python" in (run.report / "devcompat.log").read_text()


def test_a_new_run_replaces_it_and_a_resumed_one_adds_to_it(tmp_path):
    path = tmp_path / "devcompat.log"
    write(path, "first")
    assert "first" in write(path, "second", append=True)
    assert "second" not in write(path, "third")


def test_a_file_of_the_users_is_left_alone(tmp_path):
    path = tmp_path / "devcompat.log"
    path.write_text("my notes on devcompat: keep")
    assert write(path, "an entry") == "my notes on devcompat: keep"


def test_it_holds_no_secret_and_no_home_folder(tmp_path):
    text = write(tmp_path / "log", f"worker 1 printed:\nhttps://me:hunter2222@example.org in {Path.home()}/work/a.py")
    assert "example.org" in text
    assert "hunter2222" not in text
    assert f"{Path.home()}/work" not in text


def test_endless_output_is_cut_but_the_events_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "DETAILED_CHARACTERS", 1000)
    text = write(tmp_path / "log", *["worker 1 printed:\n" + "noise " * 100] * 20, "worker 1 is lost")
    assert text.count("noise") == 200
    assert text.endswith("worker 1 is lost\n")


def test_a_full_disk_does_not_stop_the_run():
    class Full(io.StringIO):
        attempts = 0

        def write(self, text):
            self.attempts += 1
            raise OSError("No space left on device")

    stream = Full()
    run_log = RunLog(stream)
    run_log.write("one")
    run_log.write("two")
    assert stream.attempts == 2
