import os

import pytest
from models.scripts import on_script, paddle_script, traced


def test_a_script_with_arguments_a_device_and_no_end(tmp_path):
    before = "assert sys.argv[1:] == ['--steps', 'a b']; paddle.set_device('gpu:1'); paddle.seed(1)"
    needs, run = traced(tmp_path, paddle_script(before), "--", "--steps", "a b")
    calls = {call.get("op"): call for call in needs["calls"]}
    assert (needs["steps"], set(calls)) == (3, {"linear", "relu", "sum", "sgd", None})
    assert calls["linear"]["backward"]
    assert calls["linear"]["places"] == [{"layer": "0", "line": "train.py:10", "made": "train.py:6"}]
    assert "picks the device gpu:1" in run.stdout
    assert str(tmp_path) not in str(needs)


def test_no_weight_or_datum_is_kept(tmp_path):
    before = """
        weight = paddle.to_tensor([[0.987654] * 40]) * paddle.to_tensor(np.full(40, 0.876543, "float32"))
        paddle.to_tensor([31337, 5, 31338]).sum()
    """
    text = str(traced(tmp_path, paddle_script(before))[0]["calls"])
    assert "'op': 'mul'" in text
    assert not any(secret in text for secret in ("0.9876", "0.8765", "31337"))


def test_the_users_files_stay_as_they_are(tmp_path):
    before = """
        import os, pathlib, shutil
        paddle.save({"new": 1}, "best.pdparams")
        assert paddle.load("best.pdparams") == {"new": 1}
        with open("log.txt", "a") as log:
            log.write("more")
        assert pathlib.Path("log.txt").read_text() == "oldmore"
        np.save("data.npy", np.ones(2))
        pathlib.Path("new.tmp").write_text("new")
        os.replace("new.tmp", "state.json")
        os.remove("gone.txt")
        shutil.rmtree("output")
        os.remove("latest")
        os.symlink("log.txt", "latest")
        paddle.jit.save(nn.Linear(1, 1), "export", [paddle.static.InputSpec([1])])
        pathlib.Path("fresh.txt").write_text("new")
    """
    names = ("best.pdparams", "log.txt", "data.npy", "state.json", "gone.txt", "output/epoch1", "export.pdiparams")
    (tmp_path / "output").mkdir()
    for name in names:
        (tmp_path / name).write_text("old")
    (tmp_path / "latest").symlink_to("output")
    run = traced(tmp_path, paddle_script(before))[1]
    assert {(tmp_path / name).read_text() for name in names} == {"old"}
    assert os.readlink(tmp_path / "latest") == "output"
    assert "which are as they were: best.pdparams, log.txt" in run.stderr
    assert "the script made these files: fresh.txt" in run.stderr


def test_a_change_by_another_process_is_reported(tmp_path):
    (tmp_path / "log.txt").write_text("old")
    run = on_script(tmp_path, "import os; os.system('echo new > log.txt')", "trace")
    assert "changed during the trace, by native code or another process: log.txt" in run.stderr


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("x = 1\nraise OSError('no dataset')", "stopped at line 2 before its first training step: OSError: no dataset"),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('a'); p.parse_args()", "go after --"),
        ("print('hello')", "did not import"),
        ("import time; time.sleep(999)", "made no training step in 2 s"),
        ("import os; os.abort()", "SIGABRT"),
        ("def broken(:", "SyntaxError"),
        ("input()", "EOFError"),
    ],
)
def test_a_script_that_gives_nothing_is_explained(tmp_path, source, told):
    run = on_script(tmp_path, source, "trace", "--timeout=2")
    assert run.returncode == 2
    assert told in run.stderr.splitlines()[-1]
    assert not (tmp_path / "needs.json").exists()


def test_a_script_that_never_trains_gives_what_it_did_call(tmp_path):
    needs, run = traced(tmp_path, "import paddle; paddle.exp(paddle.to_tensor([1.0]))")
    assert [(call["op"], call.get("backward")) for call in needs["calls"]] == [("exp", None)]
    assert "never trained" in run.stdout


def test_steps_whose_gradients_were_not_seen_leave_the_answer_open(tmp_path):
    source = paddle_script(context="with paddle.no_grad()").replace("loss.backward()", "")
    run = on_script(tmp_path, source, "check", "--device=cpu")
    assert run.returncode == 2
    assert "the backward pass is unknown" in run.stdout


@pytest.mark.parametrize(
    "step",
    [
        "nn.TrainOneStepCell(network, optimizer)(x)",
        "optimizer(ms.value_and_grad(lambda: network(x), None, optimizer.parameters)()[1])",
        "optimizer(ms.jit(lambda: ms.grad(network, None, optimizer.parameters)(x))())",
    ],
)
def test_each_way_to_a_gradient_in_mindspore_is_seen(tmp_path, needs_mindspore, step):
    source = f"""
        import mindspore as ms
        from mindspore import nn
        network, x = nn.SequentialCell(nn.Tanh(), nn.Dense(2, 1), nn.Sigmoid()), ms.Tensor([[1.0, 2.0]])
        optimizer = nn.SGD(network.trainable_params())
        {step}
    """
    calls = traced(tmp_path, source)[0]["calls"]
    assert [call["op"] for call in calls if call.get("backward")] == ["linear", "sigmoid"]


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    run = on_script(tmp_path, "kept = 1", "trace", "-o", "train.py")
    assert (run.returncode, (tmp_path / "train.py").read_text()) == (2, "kept = 1")
    assert "is no needs file" in run.stderr
