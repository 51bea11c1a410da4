"""Makes the run's targets from what was found."""

from __future__ import annotations

import os
import re

from pytest_devcompat.device import CPU, Device
from pytest_devcompat.engine.discovery.card_choice import Inventory
from pytest_devcompat.engine.discovery.installs import Install
from pytest_devcompat.engine.execution.launcher import THREAD_LIMITS, Launchers
from pytest_devcompat.engine.execution.session import DeviceDown, DeviceSession
from pytest_devcompat.engine.planning.budget import Budget
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix import records
from pytest_devcompat.ops.record import MODES
from pytest_devcompat.privacy import scrub
from pytest_devcompat.secret_patterns import is_secret
from pytest_devcompat.system import cards, host

_MACHINE_VARIABLES = re.compile(
    r"NVIDIA_TF32_OVERRIDE|CUDA_(DEVICE_ORDER|LAUNCH_BLOCKING)|\w+_VISIBLE_DEVICES|ASCEND_LAUNCH_BLOCKING|"
    r"(DNNL|ONEDNN)_(MAX_CPU_ISA|DEFAULT_FPMATH_MODE)|(OMP|OPENBLAS|MKL)_NUM_THREADS"
)


def choose_targets(launchers: Launchers, settings: Settings, inventory: Inventory) -> list[Target]:
    """Cards come first. Of those that a bare kind stands for, the first that works gets the run's level."""
    targets: dict[tuple[int, Device], Target] = {}
    for request, indices in sorted(inventory.cards.items(), key=lambda entry: entry[0].index is None):
        for install in inventory.installs:
            level, failures = settings.level, []
            for card in (Device(request.kind, index) for index in indices):
                if install not in inventory.installs_with(card):
                    continue
                target = targets.get((id(install), card)) or _target(inventory, install, card, level)
                if level == settings.level and (failure := _why_unusable(launchers, settings, target)):
                    failures.append(failure)
                    continue
                targets[id(install), card], level = target, "smoke"
            inventory.problems += [failure for failure in failures if failure not in inventory.problems]
        usable = any(card.kind == request.kind and card.index in indices for _, card in targets)
        if not usable and request in settings.devices:
            raise SetupError(f"{'; '.join(inventory.problems)}. Free or reset the card, or name another.")
    on_cpu = [i for i in inventory.installs if inventory.cpu and i.description and not i.cpu_trouble]
    return [*targets.values(), *(_target(inventory, install, CPU, settings.level) for install in on_cpu)]


def _why_unusable(launchers: Launchers, settings: Settings, target: Target) -> str:
    session = DeviceSession(launchers.of_target(target), target, target.device, settings, Budget())
    try:
        session.restart()
    except DeviceDown as down:
        return str(down)
    finally:
        session.stop()
    return ""


def _target(inventory: Inventory, install: Install, device: Device, level: str) -> Target:
    about = install.description
    card = next((card for card in install.cards_of(device.kind) if card["index"] == device.index), {})
    survey = inventory.surveys.get(device.kind, cards.Survey())
    record = records.Target(
        framework=install.framework,
        version=about["version"],
        device=str(device),
        device_name=card.get("name") or survey.card(device.index or 0).name or None,
        emulated=card.get("emulated", False),
        level=level,
        python=about["python"],
        numpy=about["numpy"],
        host=host.describe(),
        toolkit={**about["toolkit"], **survey.versions},
        flags=dict(about["flags"]),
        fallback_detection={},
    )
    same_framework = [other for other in inventory.installs if other.framework == install.framework]
    twins = [other for other in same_framework if other.description.get("version") == about["version"]]
    release = re.sub(r"[^\w.+]", "_", about["version"]) + (f"_{twins.index(install) + 1}" if len(twins) > 1 else "")
    label = install.framework + (f"_{release}" if len(same_framework) > 1 else "")
    target = Target(f"{host.machine_id()}-{install.framework}-{release}-{device}", label, install.python, record)
    for name, value in sorted({**THREAD_LIMITS, **os.environ}.items()):
        if (
            _MACHINE_VARIABLES.fullmatch(name) or target.backend.devices.relevant_variables.fullmatch(name)
        ) and not is_secret(name):
            record.flags[name] = scrub(value)
    if device.is_accelerator:
        record.fallback_detection = {
            mode: target.backend.fallbacks.detection(device, mode, about["version"]) for mode in MODES
        }
    return target
