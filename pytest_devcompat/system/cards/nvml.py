"""Reads NVIDIA cards through NVML, the library behind `nvidia-smi`.

pynvml and psutil are imported only when they are needed, so that a run without a GPU starts sooner.
"""

from __future__ import annotations

import contextlib
import os
import threading

from pytest_devcompat.system.cards.records import Card, Holder, Survey, ToolFailure

MB = 1 << 20


def survey(seconds: float) -> Survey:
    """NVML is asked in a thread, because a call into a stuck driver never returns."""
    result = Survey()
    thread = threading.Thread(target=_fill_in, args=(result,), daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        return Survey(failure=ToolFailure.timeout("NVML", seconds))
    return result


def _fill_in(result: Survey) -> None:
    import pynvml

    try:
        pynvml.nvmlInit()
        result.versions["driver"] = pynvml.nvmlSystemGetDriverVersion()
        result.cards = [_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        has_no_driver = error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        if not has_no_driver:
            result.failure = ToolFailure(f"NVML fails: {error}")


def _card(index: int) -> Card:
    """NVML may refuse any query, as it does under MIG or for a card that shares the host's memory."""
    import pynvml

    card = Card()
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        card.name = pynvml.nvmlDeviceGetName(handle)
        card.uuid = pynvml.nvmlDeviceGetUUID(handle)
        with contextlib.suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            card.used_mb = memory.used // MB
            card.total_mb = memory.total // MB
        # On Windows the desktop's programs are listed as compute processes, so there only the memory counts.
        if os.name != "nt":
            for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
                used_bytes = process.usedGpuMemory or 0
                card.holders.append(Holder(process.pid, _process_name(process.pid), used_bytes // MB))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            card.health = "lost"
    return card


def _process_name(pid: int) -> str:
    import psutil

    try:
        return str(psutil.Process(pid).name())
    except psutil.Error:
        return ""
