"""What the vendors' tools say about each card: its name, and whether someone is using it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field

from pytest_devcompat.machine import host

VISIBLE_DEVICES = {
    "gpu": "CUDA_VISIBLE_DEVICES",
    "npu": "ASCEND_RT_VISIBLE_DEVICES",
    "xpu": "XPU_VISIBLE_DEVICES",
    "mlu": "MLU_VISIBLE_DEVICES",
}
NPU_SMI_SECONDS = 10


@dataclass
class Card:
    name: str = ""
    used_mb: int = 0
    total_mb: int = 0
    processes: int = 0
    uuid: str = ""

    @property
    def busy(self) -> str:
        """Why the card is in use, or empty. Memory counts because a container cannot see others' processes."""
        if self.processes:
            return f"{self.processes} other process{'es' * (self.processes > 1)} on it"
        return f"{self.used_mb} of {self.total_mb} MB in use" if self.used_mb * 2 > self.total_mb > 0 else ""


@dataclass
class Survey:
    cards: list[Card] = field(default_factory=list)
    """Numbered as frameworks number them."""
    versions: dict[str, str] = field(default_factory=dict)

    def card(self, index: int) -> Card:
        return self.cards[index] if index < len(self.cards) else Card()


def survey(kind: str) -> Survey:
    """Empty where the vendor's tool is missing or fails."""
    found = _ascend() if kind == "npu" else _nvidia() if kind == "gpu" else Survey()
    visible = os.environ.get(VISIBLE_DEVICES.get(kind, ""))
    return found if visible is None else Survey(_visible(found.cards, visible), found.versions)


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
        chips[npu, second[0].split()[0]] = Card(name.strip(), int(used), int(total))
    for row in _numbered_rows(processes):
        npu, *chip = row[0].split()
        if chip and (npu, chip[0]) in chips:
            chips[npu, chip[0]].processes += 1
    return list(chips.values())


def _numbered_rows(table: str) -> list[list[str]]:
    rows = (line.strip().strip("|").split("|") for line in table.splitlines() if re.match(r"\s*\| *\d", line))
    return [[column.strip() for column in row] for row in rows]


def _ascend() -> Survey:
    found = Survey(versions=host.ascend_versions())
    program = shutil.which("npu-smi") or shutil.which("npu-smi", path="/usr/local/bin:/usr/local/sbin")
    if program:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            output = subprocess.run([program, "info"], capture_output=True, timeout=NPU_SMI_SECONDS).stdout
            found.cards = parse_npu_smi(output.decode(errors="replace"))
    return found


def _nvidia() -> Survey:
    import pynvml

    found = Survey()
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        found.versions["driver"] = pynvml.nvmlSystemGetDriverVersion()
        for index in range(pynvml.nvmlDeviceGetCount()):
            found.cards.append(card := Card())
            # Any one query can be refused: under MIG, or on a card that shares the host's memory.
            with contextlib.suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                card.name, card.uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
                with contextlib.suppress(pynvml.NVMLError):
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                    card.used_mb, card.total_mb = memory.used >> 20, memory.total >> 20
                # A desktop's windows hold a card as compute processes on Windows, so there only memory counts.
                card.processes = 0 if os.name == "nt" else len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
        pynvml.nvmlShutdown()
    return found
