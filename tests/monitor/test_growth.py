import numpy as np
import pytest

from pytest_devcompat.errors import SetupError
from pytest_devcompat.monitor.growth import growth_of
from pytest_devcompat.monitor.samples import MOST_POINTS, Series
from pytest_devcompat.system import memory

STEPS = np.arange(200)


def growth(values):
    return growth_of(list(zip(STEPS, values, strict=True)))


@pytest.mark.parametrize(
    "values",
    [3 * STEPS, 3 * STEPS + 500 * (STEPS % 10 > 5), 60 * (STEPS // 20), np.where(STEPS < 197, 3 * STEPS, 0)],
    ids=["straight", "under peaks", "in stairs", "until the job ends"],
)
def test_a_leak(values):
    assert growth(values).is_steady
    assert growth(values).rate == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(
    "values",
    [0 * STEPS, np.minimum(STEPS, 110), 900 * (STEPS > 120), STEPS % 30, 1 - np.exp(-STEPS / 30), -STEPS],
    ids=["flat", "a cache", "one jump", "epochs", "levelling off", "falling"],
)
def test_no_leak(values):
    assert not growth(values).is_steady


def test_too_few_samples_are_not_judged():
    assert [growth_of([(step, step) for step in range(count)]) for count in (0, 1, 9)] == [None] * 3


def test_a_long_series_stays_small_and_keeps_its_peak():
    series = Series()
    for step in range(10 * MOST_POINTS):
        series.add(step, 10**9 if step == 7777 else step)
    assert (len(series.points) <= MOST_POINTS, series.peak) == (True, 10**9)
    assert growth_of(series.points).rate == pytest.approx(1)


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [("0::/job/step", "job", ("max", "current")), ("4:memory:/job", "memory", ("limit_in_bytes", "usage_in_bytes"))],
)
def test_a_containers_limit_counts(tmp_path, membership, folder, names):
    (tmp_path / folder).mkdir()
    (tmp_path / "cgroup").write_text(membership + "\n")
    for name, text in zip((*names, "stat"), ("1000\n", "700\n", "anon 600\ninactive_file 100\n"), strict=True):
        (tmp_path / folder / f"memory.{name}").write_text(text)
    assert memory.room_in_cgroups(tmp_path, tmp_path / "cgroup") == [400]


def test_no_cap_takes_all_of_the_host(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 1000)
    assert [memory.cap(None), memory.cap(None, 100), memory.cap(700, 100), memory.cap(5000)] == [500, 100, 700, 900]


def test_sizes():
    assert {memory.parse_size(text, "--size") for text in ("512", "512m", "512 MB", "0.5GiB")} == {512 << 20}
    for text in ("", "0", "-1GB", "lots", "512B", "nan"):
        with pytest.raises(SetupError, match="cannot read --size"):
            memory.parse_size(text, "--size")
