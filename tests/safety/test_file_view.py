"""The user's job leaves the user's data alone, with whatever the machine gives to guard it."""

import sqlite3
import subprocess
import sys
import textwrap

import pytest
from model_check.scripts import paddle_script
from plain_machines import KINDS, command_on
from runs import contents, run_devcompat

from pytest_devcompat.guarding import landlock

JOB = """
    import os, pathlib, shutil, sqlite3, subprocess, sys
    here, elsewhere = pathlib.Path(os.environ["REAL_WORK"]), pathlib.Path(os.environ["ELSEWHERE"])
    for path in ("runs.db", here / "runs.db", elsewhere / "runs.db"):
        with sqlite3.connect(path) as database:
            database.execute("insert into runs values (1)")
    assert sqlite3.connect("runs.db").execute("select count(*) from runs").fetchone() == (2,)
    for path in ("ckpt/last.pdparams", "linked/weights", here / "log.txt", elsewhere / "best", "../other/notes"):
        assert open(path).read() == "old", "each try starts from the user's files"
        with open(path, "a") as file:
            file.write("er")
        assert open(path).read() == "older"
    os.makedirs(elsewhere / "new" / "epoch1")
    (elsewhere / "new" / "epoch1" / "tmp").write_text("new")
    os.replace(elsewhere / "new" / "epoch1" / "tmp", elsewhere / "state")
    assert (elsewhere / "state").read_text() == "new"
    shutil.rmtree(f"{elsewhere}/tree/")
    os.rename("ckpt", "ckpt.old")
    shutil.rmtree("output")
    os.mkdir("output")
    assert not os.listdir("output")
    os.remove("latest")
    os.symlink("ckpt.old", "latest")
    pathlib.Path("fresh.txt").write_text("new")
    os.system("rm -f ../other/file; echo new > by_shell.txt; echo new > linked/weights; rm -r ckpt.old")
    subprocess.run([sys.executable, "-c", f"open({str(elsewhere / 'best')!r}, 'w').write('a child')"], check=True)
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The working folder, one beside it, and one far away."""
    work, elsewhere = tmp_path / "\u7528\u6237 a b" / "work", tmp_path / "far" / "away"
    own = ("ckpt/last.pdparams", "log.txt", "by_shell.txt", "output/epoch1", "../other/file", "../other/notes")
    for path in (
        *(work / name for name in own),
        *(elsewhere / name for name in ("best", "state", "tree/a", "w/weights")),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
    (work / "latest").symlink_to("ckpt")
    (work / "linked").symlink_to(elsewhere / "w")
    for folder in (work, elsewhere):
        with sqlite3.connect(folder / "runs.db") as database:
            database.execute("create table runs (number)")
    monkeypatch.setenv("REAL_WORK", str(work))
    monkeypatch.setenv("ELSEWHERE", str(elsewhere))
    return work


def batch(work, kind, script, *options):
    (work / "job.py").write_text(textwrap.dedent(script))
    before = contents(work.parents[1])
    job = ("--", sys.executable, "job.py", "{batch}")
    done = run_devcompat(work, "batch", "--start=1", "--most=2", *options, *job, through=command_on(kind))
    return done, contents(work.parents[1]) == before


@pytest.mark.parametrize("kind", KINDS)
def test_batch_leaves_every_file_as_it_was(files, kind):
    done, is_unchanged = batch(files, kind, JOB)
    assert (done.returncode, is_unchanged) == (0, True), done.stderr
    assert "fits is 2" in done.stdout
    assert "neither overlays nor Landlock" in done.stderr or kind != "old container"


@pytest.mark.parametrize("kind", ["as it is", "old container"])
def test_trace_leaves_every_file_as_it_was_and_names_them(files, kind):
    saving = """
    paddle.save({"new": 1}, str(elsewhere / "best"))
    assert paddle.load(str(elsewhere / "best")) == {"new": 1}
    paddle.jit.save(nn.Linear(1, 1), str(elsewhere / "export"), [paddle.static.InputSpec([1])])
    """
    (files / "train.py").write_text(paddle_script(JOB + saving))
    (files.parents[1] / "far" / "away" / "export.pdiparams").write_text("old")
    before = contents(files.parents[1])
    done = run_devcompat(files, "trace", files / "train.py", through=command_on(kind))
    assert done.returncode == 0, done.stderr
    (files / "needs.json").unlink()
    assert contents(files.parents[1]) == before
    assert "the script would have changed these, which are as they were: " in done.stderr
    assert "fresh.txt" in done.stderr.partition("which were thrown away: ")[2]


@pytest.mark.parametrize("kind", ["as it is", "user namespace", "container"])
def test_native_code_cannot_reach_a_file_by_its_full_path(files, kind):
    if not landlock.is_available():
        pytest.skip("this kernel has no Landlock, so a container guards only the working folder")
    done, is_unchanged = batch(files, kind, "import os; os.system('echo new > $ELSEWHERE/best; rm -r $ELSEWHERE/tree')")
    assert (done.returncode, is_unchanged) == (0, True), done.stderr


def test_a_checkpoint_that_pytorch_writes_natively_is_guarded_everywhere(files, needs_torch):
    script = "import os, torch; torch.save({}, os.environ['ELSEWHERE'] + '/best')"
    done, is_unchanged = batch(files, "old container", script, "--most=1")
    assert (done.returncode, is_unchanged) == (0, True), done.stderr


def test_a_folder_too_large_to_copy_is_refused_only_where_nothing_else_guards_it(tmp_path):
    with open(tmp_path / "data.bin", "wb") as data:
        data.truncate(1 << 36)  # it takes no room
    (tmp_path / "log.txt").write_text("old")
    job = ("--", "sh", "-c", "test -s data.bin && echo {batch} > log.txt")

    def run(kind, *options):
        done = run_devcompat(tmp_path, "batch", "--most=1", *options, *job, through=command_on(kind))
        return done.returncode, (tmp_path / "log.txt").read_text(), "give --allow-writes" in done.stderr

    assert run("old container") == (2, "old", True)
    if landlock.is_available():
        assert run("container") == (0, "old", False)
    assert run("old container", "--allow-writes") == (0, "1\n", False)


def test_the_users_own_sitecustomize_still_runs(files, monkeypatch):
    (files / "sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(files))
    done, _ = batch(files, "container", "import sitecustomize; assert sitecustomize.MINE")
    assert done.returncode == 0, done.stderr


def test_the_filters_refuse_what_they_say():
    """Or the tests above would all meet the same guard."""
    code = "import ctypes; libc = ctypes.CDLL(None); print(libc.unshare(0x20000), libc.syscall(444, 0, 0, 1))"
    done = subprocess.run([*command_on("old container"), sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["-1", "-1"]
