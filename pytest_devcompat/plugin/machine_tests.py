"""Makes a pytest test of each machine check, for each target, when its marker is asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pytest

from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.errors import SetupError
from pytest_devcompat.machine_checks.context import Cluster, Rig
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.plugin.options import flag
from pytest_devcompat.plugin.run_plan import Plan
from pytest_devcompat.privacy import scrub
from pytest_devcompat.system.memory import parse_size

FIXTURE = "devcompat_machine"
EVERY_SUITE = "machine"
SUITES = {
    "memory": "how much can be allocated, and running out",
    "long_runs": "growth of memory and of step time",
    "data_pipelines": "the data loader and its workers",
    "several_cards": "copies and collectives",
}
_RESULT = pytest.StashKey[dict[str, Any]]()


@dataclass(frozen=True)
class MachineUnderTest:
    """What a test in the machine suites is given."""

    rig: Rig
    item: pytest.Item

    def assert_passes(self, check: Callable[..., Result], **arguments: Any) -> None:
        __tracebackhide__ = True
        result, target = self.rig.run(partial(check, **arguments)), self.rig.target
        result.message, name = scrub(result.message), getattr(self.item, "originalname", "").removeprefix("test_")
        suite = next(suite for suite in SUITES if self.item.get_closest_marker(suite))
        self.item.stash[_RESULT] = {
            "target": target.id,
            "subject": str(target),
            "suite": suite,
            "check": name,
            **asdict(result),
        }
        if result.verdict == "not-run":
            pytest.skip(result.message)
        elif result.known:
            raise pytest.xfail.Exception(f"{result.verdict} (known: {result.known}): {result.message}", pytrace=False)
        elif result.verdict != "pass":
            pytest.fail(f"{result.verdict}: {result.message}", pytrace=False)


class MachineTests:
    def __init__(self, config: pytest.Config, plan: Plan, launchers: Launchers) -> None:
        self._config, self._plan, self._launchers = config, plan, launchers
        self._named, self._cap, self._cluster = machine_options(config)
        for name, purpose in {EVERY_SUITE: "all four machine suites", **SUITES}.items():
            config.addinivalue_line("markers", f"{name}: {purpose}; runs only when -m names it")

    @pytest.fixture
    def devcompat_machine(self, request: pytest.FixtureRequest) -> MachineUnderTest:
        return MachineUnderTest(request.param, request.node)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if FIXTURE not in metafunc.fixturenames:
            return
        suite = next(suite for suite in SUITES if metafunc.definition.get_closest_marker(suite))
        parameters = [
            pytest.param(
                rig,
                id=f"{rig.target.label}-{rig.device}",
                marks=[getattr(pytest.mark, name) for name in (EVERY_SUITE, rig.device.kind, rig.target.backend.name)],
            )
            for rig in (self._rigs(each_card=suite == "memory") if suite in self._named else ())
        ]
        # An empty list would make a skipped test; this one is dropped after collection.
        metafunc.parametrize(FIXTURE, parameters or [None], indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if not hasattr(item, "callspec") or item.callspec.params.get(FIXTURE, True)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and _RESULT in item.stash:
            report.devcompat_machine = item.stash[_RESULT]  # type: ignore[attr-defined]
        return report

    def _rigs(self, each_card: bool) -> list[Rig]:
        """Otherwise the first card of a kind stands for all."""
        rigs, plan = [], self._plan
        for target in plan.targets:
            kin = [t for t in plan.targets if (t.label, t.device.kind) == (target.label, target.device.kind)]
            cards = sorted(t.device.index for t in kin if t.device.index is not None)
            if each_card or target is kin[0]:
                rigs.append(Rig(self._launchers, plan.settings, target, target.device, cards, self._cap, self._cluster))
        return rigs


def machine_options(config: pytest.Config) -> tuple[Sequence[str], int | None, Cluster | None]:
    """The suites that are asked for, the memory cap and the cluster. Raises SetupError."""
    named, size = _suites_named(config), _option(config, "memory_cap")
    if named and getattr(config.option, "numprocesses", None):
        raise SetupError("the machine suites measure memory and time, so they run one at a time. Leave out -n.")
    return named, parse_size(size, flag("memory_cap")) if size else None, _cluster(config)


def _suites_named(config: pytest.Config) -> Sequence[str]:
    """By a word in `-m`, or by their file. What `-m` names and excludes, pytest then leaves out."""
    words = set(re.findall(r"\w+", re.sub(r"\bnot\s+(\w+|\([^()]*\))", "", config.getoption("markexpr"))))
    files = " ".join(config.args)
    return [suite for suite in SUITES if {suite, EVERY_SUITE} & words or f"test_{suite}.py" in files]


def _option(config: pytest.Config, name: str) -> str:
    values = config.getoption(f"devcompat_{name}") or config.getini(f"devcompat_{name}")
    if values and not str(values[-1]).strip():
        raise SetupError(f"{flag(name)} is empty. Give it a value, or leave it out.")
    return str(values[-1]).strip() if values else ""


def _cluster(config: pytest.Config) -> Cluster | None:
    master, counts, node = (_option(config, name) for name in ("master", "ranks", "node"))
    if not (master or counts or node):
        return None
    if not (master and counts and node):
        example = f"{flag('master')}=ADDRESS:PORT {flag('ranks')}=8,4 {flag('node')}=0"
        raise SetupError(f"a run on several machines needs all three options on each, as in {example}.")
    address = re.fullmatch(r"([A-Za-z0-9][\w.-]*):([0-9]{1,5})", master)
    if not address or not 1024 <= int(address[2]) < 65500:
        raise SetupError(
            f"cannot read {flag('master')}={master}. Give a host or IPv4 address, and a port from 1024 up."
        )
    if not re.fullmatch(r"[1-9][0-9]?( *, *[1-9][0-9]?)+", counts):
        raise SetupError(f"cannot read {flag('ranks')}={counts}. Give the count of each machine, as in 8,4.")
    numbers = [int(count) for count in counts.split(",")]
    if node not in map(str, range(len(numbers))):
        raise SetupError(f"{flag('node')} must be from 0, the master, to {len(numbers) - 1}. It is {node}.")
    return Cluster(address[1], int(address[2]), numbers, int(node))
