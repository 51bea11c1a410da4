"""Each check against a planted fault. One import serves many: the file `fault` says which is planted now."""

import sys
from dataclasses import replace
from functools import partial

import fake_npu_smi
import pytest
from check_contexts import check_context
from runs import with_paddle_patched

from pytest_devcompat.machine_checks import memory, pipelines
from pytest_devcompat.machine_checks.copies import copies
from pytest_devcompat.machine_checks.long_run import long_run
from pytest_devcompat.system.memory import MB

FIXED = partial(long_run, changing=False)
CHANGING = partial(long_run, changing=True)
PATCH = """
    import functools, itertools, pathlib
    kept, steps, epochs = [], itertools.count(), itertools.count(1)

    @functools.cache
    def planted():
        return pathlib.Path(os.environ["PYTHONPATH"], "fault").read_text()

    # A step seems slow if the clock jumps during it, and the test need not wait.
    added_seconds, real_clock = [0], time.perf_counter
    time.perf_counter = lambda: real_clock() + added_seconds[0]

    real_linear, real_full, real_iter = F.linear, paddle.full, paddle.io.DataLoader.__iter__

    def linear(x, *rest, **named):
        step = next(steps)
        if planted() == "leak" or (planted() == "cache" and step < 300):
            kept.append(bytearray(b"x") * 4096)
        elif planted() == "fast leak":
            kept.append(b"x" * (40 << 20))
        elif planted() == "leak on a new shape":
            kept.append(bytearray(b"x") * 4096 * (x.shape[0] != getattr(linear, "last", 0)))
            linear.last = x.shape[0]
        elif planted() == "slowing":
            added_seconds.append(added_seconds.pop() + step * 1e-5)
        return real_linear(x, *rest, **named) * (0 if planted() == "no learning" else 1)

    def full(*arguments):
        if planted() == "shared blocks":
            kept[:] = kept or [real_full(*arguments)]
            return kept[0].fill_(arguments[1]) if len(kept) > next(steps) / 3 else real_full(*arguments)
        if planted() == "little memory" and next(steps) > 0 or kept:
            raise MemoryError
        try:
            return real_full(*arguments)
        except MemoryError:
            if planted() == "exit when full":
                os._exit(255)
            kept.extend([1] * (planted() == "stays full"))
            raise

    def batches(loader, epoch, started):
        if planted() == "queue gives up" and time.monotonic() - started > 1:
            raise RuntimeError("ReadDevice] Get data timeout")
        for images, origins in real_iter(loader):
            if not (planted() == "empty second epoch" and epoch > 1):
                yield images * (0 if planted() == "spoilt" and loader.use_shared_memory else 1), origins

    F.linear, paddle.full = linear, full
    paddle.io.DataLoader.__iter__ = lambda loader: batches(loader, next(epochs), time.monotonic())
"""

pytestmark = [pytest.mark.xdist_group("checks"), pytest.mark.skipif(sys.platform != "linux", reason="it forks")]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patch")

    def run(fault, check):
        (folder / "fault").write_text(fault)
        return on_cpu.run(check)

    with check_context(with_paddle_patched(folder, PATCH), asked_cap=256 * MB) as on_cpu:
        yield run


@pytest.mark.parametrize(
    ("fault", "check", "verdict", "words"),
    [
        ("cache", FIXED, "pass", "steady over"),
        ("leak on a new shape", CHANGING, "leak", "host memory grows"),
        ("fast leak", FIXED, "leak", "grows by 40.0 MB a step"),
        ("slowing", FIXED, "slowdown", "times as slow"),
        ("no learning", FIXED, "wrong", "the loss of a linear fit"),
        ("shared blocks", memory.capacity, "wrong", "do not hold what was written"),
        ("little memory", memory.capacity, "error", "only 32.0 MB could be allocated"),
        (
            "exit when full",
            memory.running_out,
            "crash",
            "no error that can be caught: the process exited with status 255",
        ),
        ("stays full", memory.running_out, "error", "does not recover"),
        ("spoilt", pipelines.shared_memory, "wrong", "256 samples arrived with other values"),
        ("empty second epoch", pipelines.second_epoch, "wrong", "epoch 2 gave 0 samples"),
        ("queue gives up", pipelines.late_consumer, "error", "Get data timeout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_fault(planted, fault, check, verdict, words):
    result = planted(fault, check)
    assert (result.verdict.value, words in result.message, result.known) == (verdict, True, None), result


def test_a_leak_of_4_kb_a_step_is_measured(planted):
    result = planted("leak", FIXED)
    # The heap fragments around what is kept, so the process grows by somewhat more.
    assert (result.verdict.value, 4096 <= result.measured["host_bytes_per_step"] < 2 * 4096) == ("leak", True), result
    assert f"would run out near step {result.measured['runs_out_at_step']:,}" in result.message


@pytest.mark.slow
def test_a_card_is_filled_only_within_the_cap_and_only_if_it_is_free(tmp_path, npu):
    with check_context(npu(), "npu:0", asked_cap=1200 * MB) as card:
        assert card.run(memory.running_out).verdict.value == "pass"
        assert "came before memory ran out" in replace(card, asked_cap=128 * MB).run(memory.running_out).message
    usage = fake_npu_smi.table([(0, 0, 3000)], processes=[(0, 0)])
    with check_context(npu(PATH=fake_npu_smi.path_with(tmp_path, usage)), "npu:0") as card:
        assert "would harm other jobs" in card.run(memory.capacity).message


def test_a_leak_on_a_card_and_a_copy_that_goes_wrong_one_way(tmp_path, npu):
    patch = """
        kept, real_linear, real_to = [], F.linear, paddle.Tensor.to
        def linear(x, *rest, **named):
            kept.append(paddle.empty([16384]))
            return real_linear(x, *rest, **named)
        F.linear = linear
        paddle.Tensor.to = lambda x, place: real_to(x * 0 if place == "npu:0" else x, place)
    """
    usage = fake_npu_smi.path_with(tmp_path / "bin", fake_npu_smi.table([(0, 0, 0), (1, 0, 0)]))
    environment = npu(PYTHONPATH=with_paddle_patched(tmp_path, patch)["PYTHONPATH"], PATH=usage)
    with check_context(environment, "npu:0", cards=[0, 1]) as card:
        leak, copy = card.run(FIXED), card.run(copies)
    assert (leak.verdict.value, leak.measured["device_bytes_per_step"]) == ("leak", pytest.approx(65536, rel=0.02))
    assert leak.measured["runs_out_at_step"] == pytest.approx(32768 * MB / 65536, rel=0.02)
    assert (copy.verdict.value, copy.message) == (
        "wrong",
        "a copy from npu:1 to npu:0 changes 1,048,576 of 1,048,576 values",
    )
