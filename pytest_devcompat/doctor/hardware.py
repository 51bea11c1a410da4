"""The links below any framework: the CPU, and for a kind of card its nodes, driver, toolkit and libraries."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pytest_devcompat.doctor.links import Chain, Link
from pytest_devcompat.system import cards, host, libraries
from pytest_devcompat.system.cards import Survey

NODES = {"npu": ("davinci[0-9]*", "davinci_manager"), "gpu": ("nvidia[0-9]*", "nvidiactl")}
"""Those of the cards, and the one that all share."""
MORE_NODES = {"npu": ("devmm_svm", "hisi_hdc"), "gpu": ("nvidia-uvm",)}
TOOLKIT_LIBRARIES = {"npu": ("libascendcl.so", "libhccl.so"), "gpu": ("libcudnn*.so.?", "cudnn*64_?.dll")}
TOOLS = {"npu": "npu-smi", "gpu": "NVML"}
DEV = Path("/dev")

_CONTAINER = {"npu": "pass them in with --device, and mount the driver's folder", "gpu": "start it with --gpus all"}
_DRIVER_FIXES = {
    "-8020|-8005|device is used": "Another container may hold the card, or this user lacks access to it. Free it.",
    "version mismatch": "The driver was updated under the running kernel. Restart the machine.",
    "shared libraries": "Put /usr/local/Ascend/driver/lib64 and its common and driver folders on LD_LIBRARY_PATH.",
    "hangs": "The driver is stuck. End the jobs on the cards, then have them reset or the machine restarted.",
    "": "Check the driver's install, and the kernel's log. In a container, check what is mounted from the host.",
}


def cpu_chain() -> Chain:
    about = host.describe()
    flags, name = about["cpu_flags"], f"{about['cpu'] or 'a CPU'}, {about['architecture']}, {about['os']}"
    if sys.platform != "linux":
        link = Link("cpu", "absent", f"{name}; its flags are read on Linux only")
    elif about["architecture"] == "x86_64" and flags and "avx" not in flags:
        fix = "Let the virtual machine pass the host's CPU flags through, or install a build without AVX."
        link = Link("cpu", "warning", f"{name} lacks AVX, which the usual builds need", fix, "cpu-instruction")
    else:
        main = [flag for flag in flags if flag in ("avx", "avx2", "avx512f", "fma", "asimd", "sve")]
        link = Link("cpu", "ok", f"{name}; {' '.join(main)}".rstrip("; "))
    return Chain("host", [link])


def shows_signs_of(kind: str, found: Survey) -> bool:
    return bool(found.cards or found.trouble or any(DEV.glob(NODES[kind][0])))


def card_chain(kind: str, found: Survey, dev: Path = DEV, ascend: Path = host.ASCEND_ROOT) -> Chain:
    """`found` has the hidden cards too."""
    chain = Chain(kind)
    for link in _card_links(kind, found, dev, ascend) if kind in NODES else _visibility(kind, found):
        chain.links.append(link)
        if chain.fault:
            break
    return chain


def _card_links(kind: str, found: Survey, dev: Path, ascend: Path) -> Iterator[Link]:
    yield _nodes(kind, found, dev)
    yield _driver(kind, found)
    yield from _visibility(kind, found)
    if kind == "npu":
        yield _cann(found, ascend)
    yield from _libraries(kind)


def _nodes(kind: str, found: Survey, dev: Path) -> Link:
    if sys.platform != "linux" or (dev / "dxg").exists():
        return Link("device nodes", "ok", "not checked: Windows, WSL and macOS have none")
    own, shared = sorted(dev.glob(NODES[kind][0])), dev / NODES[kind][1]
    fix = f"Install the driver. In a container, {_CONTAINER[kind]}."
    if not own and found.cards:
        return Link("device nodes", "ok", f"none in {dev}, but {TOOLS[kind]} reaches the cards")
    if not own:
        return Link("device nodes", "absent", f"there is no {dev / NODES[kind][0]}", fix, "no-device")
    if not shared.exists():
        return Link("device nodes", "warning", f"{shared} is missing", fix, "no-device")
    common = [node for node in (shared, *(dev / name for name in MORE_NODES[kind])) if node.exists()]
    denied = [node for node in (*common, *own) if not os.access(node, os.R_OK | os.W_OK)]
    # A shared machine may grant each user only some of its cards.
    if set(denied) & set(common) or set(denied) >= set(own):
        group = _group_of(denied[0])
        fix = f"Have this user added to its group, as by usermod -aG {group} USER, and log in again."
        return Link("device nodes", "broken", f"this user has no permission to use {denied[0]}", fix, "no-device")
    return Link("device nodes", "ok", f"{len(own) - len(denied)} of {len(own)} can be opened")


def _group_of(node: Path) -> str:
    try:
        return node.group()
    except KeyError:
        return str(node.stat().st_gid)


def _driver(kind: str, found: Survey) -> Link:
    if found.trouble:
        fix = next(fix for words, fix in _DRIVER_FIXES.items() if re.search(words, found.trouble))
        family = "driver-mismatch" if "mismatch" in found.trouble else "device-fault"
        return Link("driver", "broken", found.trouble, fix, family)
    if not found.cards:
        fix = f"Install the driver. In a container, {_CONTAINER[kind]}."
        return Link("driver", "absent", f"{TOOLS[kind]} is not there, or finds no driver", fix, "no-device")
    if ailing := [f"card {i} is {card.health}" for i, card in enumerate(found.cards) if card.health not in ("", "OK")]:
        fix = "Ask the vendor's tool for the card's error codes, and prefer another card."
        return Link("driver", "warning", f"{TOOLS[kind]} says that {', '.join(ailing)}", fix, "device-fault")
    version = found.versions.get("driver", "an unknown version")
    return Link("driver", "ok", f"{version}; {TOOLS[kind]} lists {len(found.cards)}")


def _visibility(kind: str, found: Survey) -> Iterator[Link]:
    variable = cards.VISIBLE_DEVICES.get(kind, "")
    if (listed := os.environ.get(variable)) is None:
        return
    entries, setting = listed.split(","), f"{variable}={listed!r}"
    is_named = kind == "gpu" and listed.startswith(("GPU-", "MIG-"))
    if not is_named and not all(entry.isdecimal() for entry in entries):
        flaw = "hides cards: it is read only up to its first entry that is not a plain number"
    elif kind == "npu" and entries != sorted(set(entries), key=int):
        flaw = "is not in ascending order, which CANN demands"
    elif not is_named and found.cards and max(map(int, entries)) >= len(found.cards):
        flaw = f"names a card beyond the {len(found.cards)} that are there"
    else:
        yield Link("visible cards", "ok", setting)
        return
    yield Link("visible cards", "warning", f"{setting} {flaw}", f"Unset {variable}, or write it as 0,1.", "no-device")


def _cann(found: Survey, ascend: Path) -> Link:
    home = os.environ.get("ASCEND_HOME_PATH") or os.environ.get("ASCEND_TOOLKIT_HOME")
    roots = (ascend, Path(os.path.expanduser("~/Ascend")))
    scripts = [root / name / "set_env.sh" for root in roots for name in ("cann", "ascend-toolkit")]
    script = next((script for script in scripts if os.path.exists(script)), None)
    fix = (
        f"Run: source {script}" if script else "Install CANN with the kernels for this chip, and source its set_env.sh."
    )
    for variable in ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH"):
        if (folder := os.environ.get(variable)) and not os.path.isdir(folder):
            return Link("CANN", "warning", f"{variable} names {folder}, which does not exist", fix, "missing-library")
    if not home and script:
        return Link("CANN", "warning", "it is installed, but its set_env.sh was not sourced", fix, "missing-library")
    if not home:
        return Link("CANN", "absent", "it is not installed in a usual place", fix, "missing-library")
    return Link("CANN", "ok", f"{found.versions.get('cann', 'an unknown version')} in {home}")


def _libraries(kind: str) -> Iterator[Link]:
    """Only a warning, since a wheel may bring its own."""
    present = [path for pattern in TOOLKIT_LIBRARIES[kind] for path in libraries.on_loader_path(pattern)]
    if gap := next(filter(None, map(libraries.gap_in, present)), None):
        yield Link("libraries", "warning", str(gap), fix_for(gap.chain[-1]), "missing-library")
    elif present:
        yield Link("libraries", "ok", f"{', '.join(path.name for path in present)} on {libraries.LOADER_PATH}")


def fix_for(missing: str, more_folders: tuple[str, ...] = ()) -> str:
    if copy := libraries.stray_copy(missing, more_folders):
        return f"There is a copy in {copy.parent}. Add that folder to {libraries.LOADER_PATH}."
    return f"Install {'a 64-bit ' * missing.endswith('.dll')}{missing}, or add its folder to {libraries.LOADER_PATH}."
