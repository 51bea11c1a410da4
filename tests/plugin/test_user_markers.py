"""The markers and the generator, in somebody else's repo."""

import re

import pytest
from plugin.repos import outcomes, run_repo


def test_a_need_skips_with_the_finding(tmp_path, npu):
    test = """
        import pytest

        needs = pytest.mark.devcompat_needs

        @needs("avg_pool2d", kernel_size=2, stride=(2, 1))
        def test_uneven(): pass

        @needs("avg_pool2d", kernel_size=2, stride=(2, 1), backward=False)
        def test_inference(): pass

        @needs("avg_pool2d", kernel_size=2, stride=2)
        def test_even(): pass

        @needs("softmax", "float16")
        def test_half(): pass

        @needs("avg_pol2d")
        def test_misspelt(): pass

        @needs("avg_pool2d", strid=2)
        def test_misspelt_attribute(): pass
    """
    faults = npu("pool2d_grad raise=Asymmetric_strides uneven=strides; softmax missing=float16")
    run = run_repo(tmp_path, "--device=npu:0", "--devcompat-framework=paddle", "-rs", environment=faults, test_it=test)
    assert {name.partition("[")[0]: outcome for name, outcome in outcomes(run).items()} == {
        **{"uneven": "SKIPPED", "inference": "PASSED", "even": "PASSED", "half": "SKIPPED"},
        **{"misspelt": "ERROR", "misspelt_attribute": "ERROR"},
    }
    assert "Asymmetric strides" in run.output
    assert re.search(r"avg_pol2d.*avg_pool2d", run.output)


def test_a_count_of_devices(tmp_path, npu):
    test = """
        import pytest

        @pytest.mark.devcompat_devices(2)
        def test_two(): pass

        @pytest.mark.devcompat_devices(3)
        def test_three(): pass
    """
    run = run_repo(tmp_path, "--device=npu", "--devcompat-framework=paddle", "-rs", environment=npu(), test_it=test)
    assert outcomes(run) == {"two[npu]": "PASSED", "three[npu]": "SKIPPED"}
    assert "needs 3 devices, and npu has 2" in run.output


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_crash_in_its_own_process_costs_one_test(tmp_path, workers):
    test = """
        import os, pytest

        seen = []

        def test_first(): seen.append(1)

        @pytest.mark.devcompat_isolated
        @pytest.mark.parametrize("how", ["passes", "fails", "skips", "dies"])
        def test_own(how):
            assert not seen and how != "fails"
            if how == "skips": pytest.skip("not today")
            if how == "dies": os.abort()

        def test_last(): pass
    """
    run = run_repo(tmp_path, f"-n{workers}", test_it=test)
    assert "2 failed, 3 passed, 1 skipped" in run.output
    assert "SIGABRT" in run.output


def test_the_generator_repeats_on_each_device_and_example(tmp_path, npu):
    test = """
        from hypothesis import given, settings
        from pytest_devcompat import strategies

        def note(name, number):
            with open("drawn", "a") as drawn: print(name, number, file=drawn)

        def test_plain(device, rng): note("plain", rng.integers(2**60))

        @settings(max_examples=5, deadline=None)
        @given(strategies.shapes())
        def test_given(device, rng, shape): note("given", rng.integers(2**60))
    """
    for seed in (0, 1):
        options = ("-n2", "--devcompat-framework=paddle") if seed else ("--device=cpu",)
        run = run_repo(tmp_path, f"--devcompat-seed={seed}", *options, environment=npu(), test_it=test)
        assert run.status == 0, run.output
    lines = (tmp_path / "drawn").read_text().splitlines()
    assert (len(lines), len({line.split()[1] for line in set(lines)})) == (18, 4)


def test_another_plugins_names_win(tmp_path):
    plugin = """
        import pytest

        def pytest_addoption(parser): parser.addoption("--device")

        @pytest.fixture(scope="session")
        def device(pytestconfig): return pytestconfig.getoption("--device")

        @pytest.fixture
        def backend(): return "sqlite"

        def pytest_configure(config): config.addinivalue_line("markers", "gpu: theirs")
    """
    test = """
        import pytest

        @pytest.mark.gpu
        def test_own(device, backend): assert (device, backend) == ("iPhone 11", "sqlite")
    """
    run = run_repo(tmp_path, "-p", "theirs", "--device", "iPhone 11", theirs=plugin, test_it=test)
    assert outcomes(run) == {"own": "PASSED"}
