"""Reads which machine suites are asked for, and their options."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pytest

from pytest_devcompat.errors import SetupError
from pytest_devcompat.machine_checks.context import Cluster
from pytest_devcompat.plugin.options import flag
from pytest_devcompat.system.memory import parse_size

EVERY_SUITE = "machine"
MEMORY_SUITE = "memory"
SUITES = {
    MEMORY_SUITE: "how much can be allocated, and running out",
    "long_runs": "growth of memory and of step time",
    "data_pipelines": "the data loader and its workers",
    "several_cards": "copies and collectives",
}
"""The marker of each suite, with its description."""
PORTS = range(1024, 65500)
"""Lower ports need root. The frameworks use the next few ports too."""

_ADDRESS = re.compile(r"(?P<host>[A-Za-z0-9][\w.-]*):(?P<port>[0-9]{1,5})")
_COUNTS = re.compile(r"[1-9][0-9]?( *, *[1-9][0-9]?)+")
_NEGATION = re.compile(r"\bnot\s+(\w+|\([^()]*\))")


@dataclass(frozen=True)
class MachineOptions:
    suites: list[str]
    memory_cap: int | None
    cluster: Cluster | None


def machine_options(config: pytest.Config) -> MachineOptions:
    """Raises SetupError for an option that cannot be read."""
    suites = _named_suites(config)
    cap_text = _option(config, "memory_cap")
    if suites and getattr(config.option, "numprocesses", None):
        raise SetupError("the machine suites measure memory and time, so they run one at a time. Leave out -n.")
    memory_cap = parse_size(cap_text, flag("memory_cap")) if cap_text else None
    return MachineOptions(suites, memory_cap, _cluster(config))


def _named_suites(config: pytest.Config) -> list[str]:
    """A suite is named by a word of `-m` that is not negated, or by its file. pytest then applies `-m` as usual."""
    expression = _NEGATION.sub("", config.getoption("markexpr"))
    words = re.findall(r"\w+", expression)
    if EVERY_SUITE in words:
        return list(SUITES)
    paths = " ".join(config.args)
    return [suite for suite in SUITES if suite in words or f"test_{suite}.py" in paths]


def _option(config: pytest.Config, name: str) -> str:
    """The last value on the command line, or else in the ini file. It is empty if the option is not given."""
    values = config.getoption(f"devcompat_{name}") or config.getini(f"devcompat_{name}")
    if not values:
        return ""
    value = str(values[-1]).strip()
    if not value:
        raise SetupError(f"{flag(name)} is empty. Give it a value, or leave it out.")
    return value


def _cluster(config: pytest.Config) -> Cluster | None:
    master = _option(config, "master")
    ranks = _option(config, "ranks")
    node = _option(config, "node")
    if not (master or ranks or node):
        return None
    if not (master and ranks and node):
        example = f"{flag('master')}=ADDRESS:PORT {flag('ranks')}=8,4 {flag('node')}=0"
        raise SetupError(f"a run on several machines needs all three options on each, as in {example}.")

    address = _ADDRESS.fullmatch(master)
    if not address or int(address["port"]) not in PORTS:
        advice = f"Give a host or IPv4 address, and a port from {PORTS.start} up."
        raise SetupError(f"cannot read {flag('master')}={master}. {advice}")
    if not _COUNTS.fullmatch(ranks):
        raise SetupError(f"cannot read {flag('ranks')}={ranks}. Give the count of each machine, as in 8,4.")
    counts = [int(count) for count in ranks.split(",")]
    valid_nodes = [str(index) for index in range(len(counts))]
    if node not in valid_nodes:
        raise SetupError(f"{flag('node')} must be from 0, the master, to {valid_nodes[-1]}. It is {node}.")
    return Cluster(address["host"], int(address["port"]), counts, int(node))
