"""The engine without pytest, as `entry.py` shows it."""

from collections import Counter

import psutil

from pytest_devcompat.device import CPU
from pytest_devcompat.engine.entry import Engine
from pytest_devcompat.engine.events import CellFinished, Progress
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.matrix.records import key_of


def test_each_planned_cell_is_published_once_and_no_process_is_left(tmp_path):
    (tmp_path / "repro").mkdir()
    before = set(psutil.Process().children(recursive=True))
    plan = Plan(Settings(tmp_path, devices=[CPU], frameworks=["paddle"], ops=["relu", "tanh"], modes=["eager"]))
    with Engine() as engine:
        engine.find_targets(plan)
        probes = plan.probes()
        events = list(engine.run(plan, probes))
    published = Counter(key_of(event.cell) for event in events if isinstance(event, CellFinished))
    assert published == {probe.key(phase): 1 for probe in probes for phase in probe.phases}
    assert events[-1] == Progress(len(published), len(published))
    assert set(psutil.Process().children(recursive=True)) <= before
