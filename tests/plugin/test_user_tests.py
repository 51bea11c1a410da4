"""The plugin in somebody else's repo."""

import os
import re

import pytest
from plugin.repos import outcomes, run_repo

MARKED_TESTS = """
    import pytest

    def test_any(device): assert str(device) == device.kind + ("" if device.index is None else f":{device.index}")

    @pytest.mark.npu
    def test_npu(device): assert (device.kind, device.index) == ("npu", 0)

    @pytest.mark.cpu
    @pytest.mark.gpu
    def test_either(device): assert device.kind == "cpu"

    @pytest.mark.gpu
    def test_bare(): pass
"""


def test_markers_choose_among_the_selected_devices(tmp_path):
    run = run_repo(tmp_path, "--device=cpu", test_it=MARKED_TESTS)
    assert outcomes(run) == {"any[cpu]": "PASSED", "npu[npu]": "SKIPPED", "either[cpu]": "PASSED", "bare": "PASSED"}
    assert not run.report.exists()


def test_a_repo_can_opt_in_to_bare_markers(tmp_path):
    run = run_repo(tmp_path, "--device=cpu", "-o", "devcompat_markers=true", test_it=MARKED_TESTS)
    assert outcomes(run)["bare"] == "SKIPPED"


def test_without_a_device_option_tests_run_on_the_cpu_and_the_first_accelerator(tmp_path, npu):
    run = run_repo(tmp_path, "--devcompat-framework=paddle", environment=npu(), test_it=MARKED_TESTS)
    assert outcomes(run) == dict.fromkeys(["any[cpu]", "any[npu]", "npu[npu]", "either[cpu]", "bare"], "PASSED")


def test_backend_is_set_to_the_device_and_set_back(tmp_path, npu):
    test = """
        import paddle

        def test_placed(backend, device):
            x = backend.tensor([1.0, 2.0])
            assert (backend.name, str(x.place)) == ("paddle", f"Place({device})")
            assert backend.numpy(x + x).tolist() == [2, 4]

        def test_restored(): assert paddle.get_device() == "npu:0"
    """
    run = run_repo(tmp_path, "--device=cpu,npu:1", "--devcompat-framework=paddle", environment=npu(), test_it=test)
    assert outcomes(run) == dict.fromkeys(["placed[paddle-cpu]", "placed[paddle-npu:1]", "restored"], "PASSED")


def test_backend_adds_no_framework_to_the_one_that_the_tests_import(tmp_path, needs_mindspore):
    test = "import paddle\ndef test_it(backend): pass"
    run = run_repo(tmp_path, "--device=cpu", "--collect-only", paddle="", test_it=test)
    assert re.findall(r"test_it\[(.*)\]", run.output) == ["paddle-cpu"]


def test_backend_brings_both_frameworks_into_one_process(tmp_path, needs_mindspore):
    test = """
        def test_round_trip(backend):
            assert backend.numpy(backend.tensor([1.5, 257], "bfloat16")).tolist() == [1.5, 256]
            assert backend.numpy(backend.tensor([1.5]) + 1).tolist() == [2.5]
    """
    run = run_repo(tmp_path, "--device=cpu", test_it=test)
    assert outcomes(run) == {"round_trip[paddle-cpu]": "PASSED", "round_trip[mindspore-cpu]": "PASSED"}


@pytest.mark.parametrize(
    ("test", "phrase"),
    [("def test_it(device): pass", "there is no device npu"), ("def test_it(): pass", "add --devcompat")],
)
def test_asking_for_a_device_that_nothing_runs_on_is_an_error(tmp_path, test, phrase):
    run = run_repo(tmp_path, "--device=npu", "--devcompat-framework=paddle", test_it=test)
    assert run.status != 0
    assert phrase in run.output


def test_a_repos_own_option_and_fixture_are_left_alone(tmp_path):
    conftest = """
        import pytest

        def pytest_addoption(parser): parser.addoption("--device")

        @pytest.fixture
        def device(request): return request.config.getoption("--device")
    """
    test = "def test_own(device): assert device == 'iPhone 11'"
    assert outcomes(run_repo(tmp_path, "--device", "iPhone 11", conftest=conftest, test_it=test)) == {"own": "PASSED"}


@pytest.mark.parametrize("autoload", [{}, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}])
def test_it_can_be_named_in_pytest_plugins(tmp_path, autoload):
    files = {"conftest": "pytest_plugins = ['pytest_devcompat']", "test_it": "def test_it(device): pass"}
    run = run_repo(tmp_path, "--devcompat-device=cpu", "-W", "error", environment=os.environ | autoload, **files)
    assert outcomes(run) == {"it[cpu]": "PASSED"}


def test_a_project_that_does_not_use_it_imports_next_to_nothing(tmp_path):
    test = """
        import sys

        def test_light():
            assert "numpy" not in sys.modules
            assert len([name for name in sys.modules if name.startswith("pytest_devcompat")]) == 5
    """
    assert outcomes(run_repo(tmp_path, test_it=test)) == {"light": "PASSED"}
