"""MindSpore's accelerator path has no device to run on, so its calls are held against the installed wheel."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest
from runs import run_pytest, with_framework_patched

from pytest_devcompat.backends.mindspore.backend import BACKEND
from pytest_devcompat.device import Device

pytestmark = pytest.mark.usefixtures("needs_mindspore")

# Every call but the choice of target reaches the real MindSpore, which checks its arguments.
CARDS_THAT_ARE_THE_CPU = """
    import inspect, json, os, sys
    import mindspore as ms

    real_set_device, real_softmax = ms.set_device, ms.ops.softmax

    def set_device(*arguments):
        bound = inspect.signature(real_set_device).bind(*arguments)
        with open(os.environ["OPENED"], "a") as file:
            print(json.dumps([bound.arguments, os.environ.get("DEVICE_ID")]), file=file)
        real_set_device("CPU")

    def softmax(x, axis):
        if "DEVICE_ID" in os.environ:
            os.write(2, b"[INFO] DEVICE TryBackoffCpu] Try to use backoff CPU kernel, node:Default/net/Softmax-op7\\n")
        return real_softmax(x, axis)

    ms.set_device, ms.ops.softmax = set_device, softmax
    for context in (ms.device_context.ascend, ms.device_context.gpu):
        assert callable(context.is_available) and callable(context.device_count)
        context.is_available, context.device_count = lambda: True, lambda: 2
"""


@pytest.mark.parametrize(("kind", "target"), [("npu", "Ascend"), pytest.param("gpu", "GPU", marks=pytest.mark.slow)])
def test_a_card_is_found_opened_capped_and_probed(tmp_path, kind, target):
    environment = with_framework_patched(tmp_path / "patch", "mindspore", CARDS_THAT_ARE_THE_CPU)
    environment["OPENED"] = str(tmp_path / "opened")
    arguments = ("--devcompat-framework=mindspore", "--devcompat-op=softmax,avg_pool2d", "--devcompat-level=smoke")
    run = run_pytest(tmp_path / "run", f"--device={kind}:1", *arguments, "-k", "forward", environment=environment)
    assert [(cell["op"], cell["verdict"]) for cell in run.cells()] == [("avg_pool2d", "pass"), ("softmax", "fallback")]
    assert run.findings()[0]["message"] == "Softmax ran on the CPU"
    opened = json.loads((tmp_path / "opened").read_text().splitlines()[0])
    assert opened == [{"device_target": target, "device_id": 1}, "1"]
    assert "gives no way to see a CPU fallback in eager" in run.summary


def test_an_absent_ascend_names_the_missing_library(tmp_path):
    run = run_pytest(tmp_path, "--device=npu", "--devcompat-framework=mindspore")
    assert run.status == 4
    assert "cannot open shared object file" in run.output
    assert "set_env.sh" in run.output


def test_the_ascend_backend_has_the_log_line_that_is_looked_for():
    plugins = Path(importlib.util.find_spec("mindspore").origin).with_name("lib") / "plugin"
    (library,) = plugins.glob("libmindspore_ascend.so*")
    line = "Try to use backoff CPU kernel, node:"
    assert line.encode() in library.read_bytes()
    assert BACKEND.fallbacks.log.findall(f"{line}Default/AvgPoolGrad-op0") == ["AvgPoolGrad"]


def test_the_environment_turns_on_that_modules_log(tmp_path):
    program = "import mindspore as ms; ms.ops.neg(ms.Tensor([1.0])).asnumpy()"
    variables = BACKEND.devices.environment(Device("npu", 0), "2.10.0")
    shown = subprocess.run([sys.executable, "-c", program], env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert "[INFO] DEVICE" in shown.stderr
