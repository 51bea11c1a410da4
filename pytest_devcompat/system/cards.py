"""What the vendors' tools say about each card: its name, and whether someone is using it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import threading
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pytest_devcompat.system import host
from pytest_devcompat.system.tools import run_tool

VISIBLE_DEVICES = {
    "gpu": "CUDA_VISIBLE_DEVICES",
    "npu": "ASCEND_RT_VISIBLE_DEVICES",
    "xpu": "XPU_VISIBLE_DEVICES",
    "mlu": "MLU_VISIBLE_DEVICES",
}
TOOL_SECONDS = 10


class Holder(NamedTuple):
    pid: int
    name: str
    used_mb: int


@dataclass
class Card:
    name: str = ""
    used_mb: int = 0
    total_mb: int = 0
    holders: list[Holder] = field(default_factory=list)
    uuid: str = ""
    health: str = ""

    @property
    def busy(self) -> str:
        """Why the card is in use, or empty. Memory counts because a container cannot see others' processes."""
        if self.holders:
            return f"{len(self.holders)} other process{'es' * (len(self.holders) > 1)} on it"
        return f"{self.used_mb} of {self.total_mb} MB in use" if self.used_mb * 2 > self.total_mb > 0 else ""


@dataclass
class Survey:
    cards: list[Card] = field(default_factory=list)
    """Numbered as frameworks number them."""
    versions: dict[str, str] = field(default_factory=dict)
    trouble: str = ""
    """Set if the vendor's tool is there, and fails."""

    def card(self, index: int) -> Card:
        return self.cards[index] if index < len(self.cards) else Card()


def survey(kind: str) -> Survey:
    """Empty where the vendor's tool is missing or fails."""
    return visible_part(kind, survey_all(kind))


def survey_all(kind: str) -> Survey:
    """With the cards that the environment hides."""
    return _ascend() if kind == "npu" else _nvidia() if kind == "gpu" else Survey()


def visible_part(kind: str, found: Survey) -> Survey:
    visible = os.environ.get(VISIBLE_DEVICES.get(kind, ""))
    return found if visible is None else replace(found, cards=_visible(found.cards, visible))


def visibility_hint(kind: str) -> str:
    variable = VISIBLE_DEVICES.get(kind, "")
    if variable not in os.environ:
        return ""
    order = "; it must list them in ascending order" * (kind == "npu")
    return f" {variable}={os.environ[variable]!r} limits the cards and renumbers them from 0{order}."


def _visible(cards: list[Card], listed: str) -> list[Card]:
    """As the drivers do, stops at the first entry that names no card."""
    chosen = []
    for entry in listed.split(","):
        named = [card for i, card in enumerate(cards) if entry == str(i) or (entry and card.uuid.startswith(entry))]
        if not named:
            break
        chosen.append(named[0])
    return chosen


def parse_npu_smi(text: str) -> list[Card]:
    """Each chip takes two rows. Its NPU id is not its index: the id repeats on two-chip cards."""
    devices, _, processes = text.partition("Process id")
    chips: dict[tuple[str, str], Card] = {}
    rows = _numbered_rows(devices)
    for first, second in zip(rows[::2], rows[1::2], strict=False):
        npu, _, name = first[0].partition(" ")
        used, total = (re.findall(r"(\d+) */ *(\d+)", second[-1]) or [(0, 0)])[-1]
        health = first[1] if len(first) > 2 else ""
        chips[npu, second[0].split()[0]] = Card(name.strip(), int(used), int(total), health=health)
    for place, *fields in _numbered_rows(processes):
        npu, *chip = place.split()
        pid, name, used = (*fields, "", "", "")[:3]
        if chip and (npu, chip[0]) in chips:
            chips[npu, chip[0]].holders.append(Holder(_number(pid), name, _number(used)))
    return list(chips.values())


def npu_smi() -> str | None:
    return shutil.which("npu-smi") or shutil.which("npu-smi", path="/usr/local/bin:/usr/local/sbin")


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _numbered_rows(table: str) -> list[list[str]]:
    rows = (line.strip().strip("|").split("|") for line in table.splitlines() if re.match(r"\s*\| *\d", line))
    return [[column.strip() for column in row] for row in rows]


def _ascend() -> Survey:
    found = Survey(versions=host.ascend_versions())
    if not (program := npu_smi()):
        return found
    try:
        status, output = run_tool([program, "info"], TOOL_SECONDS)
    except subprocess.TimeoutExpired:
        found.trouble = f"npu-smi hangs: it gave no answer within {TOOL_SECONDS} s"
    except OSError as error:
        found.trouble = f"npu-smi cannot be started: {error.strerror}"
    else:
        found.cards = parse_npu_smi(output)
        if not found.cards:
            said = " ".join(line for line in output.splitlines() if line.strip() and "ConsoleLogLevel" not in line)
            is_table = "Health" in output and not status
            found.trouble = "npu-smi lists no card" if is_table else f"npu-smi fails with status {status}: {said[:300]}"
    return found


def _nvidia() -> Survey:
    """In a thread, since a call into a stuck driver never returns."""
    found = Survey()
    asking = threading.Thread(target=_ask_nvml, args=(found,), daemon=True)
    asking.start()
    asking.join(TOOL_SECONDS)
    return Survey(trouble=f"NVML hangs: it gave no answer within {TOOL_SECONDS} s") if asking.is_alive() else found


def _ask_nvml(found: Survey) -> None:
    import pynvml

    try:
        pynvml.nvmlInit()
        found.versions["driver"] = pynvml.nvmlSystemGetDriverVersion()
        found.cards = [_nvidia_card(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value not in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            found.trouble = f"NVML fails: {error}"


def _nvidia_card(pynvml: Any, index: int) -> Card:
    """Any one query can be refused: under MIG, or on a card that shares the host's memory."""
    card = Card()
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        card.name, card.uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
        with contextlib.suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            card.used_mb, card.total_mb = memory.used >> 20, memory.total >> 20
        # A desktop's windows hold a card as compute processes on Windows, so there only memory counts.
        for process in [] if os.name == "nt" else pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
            card.holders.append(Holder(process.pid, _name_of(process.pid), (process.usedGpuMemory or 0) >> 20))
    except pynvml.NVMLError as error:
        card.health = "lost" if error.value == pynvml.NVML_ERROR_GPU_IS_LOST else ""
    return card


def _name_of(pid: int) -> str:
    import psutil

    with contextlib.suppress(psutil.Error):
        return str(psutil.Process(pid).name())
    return ""
