"""Gives each cell's test its result. The engine runs all selected cells in the background, from the first test on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pytest_devcompat.engine.entry import Engine
from pytest_devcompat.engine.events import CellFinished, Event
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.scheduling.scheduler import in_running_order
from pytest_devcompat.matrix.records import Cell, CellKey, key_of


class CellResults:
    def __init__(self, engine: Engine, plan: Plan, record: Callable[[Event], None]) -> None:
        """`record` is given each event, except the cells of phases that the user has deselected."""
        self._engine = engine
        self._plan = plan
        self._record = record
        self._to_run: list[Probe] = []
        self._cells = dict(plan.done)
        self._awaited: set[CellKey] = set()
        self._deselected: set[CellKey] = set()
        self._events: Iterator[Event] | None = None

    def select(self, probes: Sequence[Probe], selected: set[CellKey]) -> list[Probe]:
        """Returns the probes that have to run for these cells, in about the order in which they will end."""
        for probe in probes:
            keys = {probe.key(phase) for phase in probe.phases}
            if any(key in selected and key not in self._cells for key in keys):
                self._to_run.append(probe)
                self._awaited |= keys & selected
                self._deselected |= keys - selected
        return in_running_order(self._plan.settings, self._to_run)

    def get(self, key: CellKey) -> Cell | None:
        return self._cells.get(key)

    def wait_for(self, key: CellKey) -> Cell:
        if key not in self._awaited:
            return self._cells[key]
        if self._events is None:
            self._events = self._engine.run(self._plan, self._to_run)
        for event in self._events:
            self._take(event)
            # After the last cell the events are read to their end. Only then are the cards free for other tests.
            if self._awaited and key not in self._awaited:
                break
        if key in self._awaited:
            raise RuntimeError("pytest-devcompat has failed before this cell; the framework is not at fault")
        return self._cells[key]

    def stop(self) -> None:
        for event in self._engine.stop():
            self._take(event)

    def _take(self, event: Event) -> None:
        if isinstance(event, CellFinished):
            key = key_of(event.cell)
            if key in self._deselected:
                return
            self._cells[key] = event.cell
            self._awaited.discard(key)
        self._record(event)
