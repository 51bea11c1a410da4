"""Decides which chains of links to walk, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, KINDS, Device, reject_misspelt
from pytest_devcompat.doctor import hardware
from pytest_devcompat.doctor.links import Chain, Examination
from pytest_devcompat.doctor.software import Software
from pytest_devcompat.engine.discovery.installs import find_installs
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.system import cards


def examine(
    launchers: Launchers,
    pythons: Sequence[str],
    frameworks: Sequence[str],
    devices: Sequence[Device],
    seconds: float,
    opens_cards: bool = True,
) -> Examination:
    """With no devices named, takes the CPU and each kind of card that shows. Raises SetupError for a bad name."""
    installs = find_installs(launchers, pythons, frameworks)
    installs = [install for install in installs if (registry.load(install.framework).folder / "workloads.py").exists()]
    exam, below = Examination([hardware.cpu_chain()]), {}
    for kind in dict.fromkeys(
        [device.kind for device in devices if device.is_accelerator] if devices else hardware.NODES
    ):
        found = cards.survey_all(kind)
        if devices or hardware.shows_signs_of(kind, found):
            below[kind], exam.surveys[kind] = hardware.card_chain(kind, found), cards.visible_part(kind, found)
    exam.chains += below.values()
    kinds, on_cpu = [kind for kind, chain in below.items() if not chain.fault], not devices or CPU in devices
    if not (kinds or on_cpu) or (exam.faults and not devices):
        return exam
    software = [Software(launchers.supervisor, install, seconds) for install in installs]
    _check_imports(software, kinds if kinds or not devices else None, on_cpu)
    exam.chains += [each.chain for each in software]
    seen = tuple(dict.fromkeys(card["kind"] for install in installs for card in install.cards))
    sound = [each for each in software if not each.chain.fault]
    for device in devices or [Device(kind) for kind in dict.fromkeys((*kinds, *seen))]:
        if sound and device.kind not in KINDS:
            reject_misspelt(device, seen)
        chain = below.get(device.kind, Chain(device.kind))
        if device.is_accelerator and not chain.fault:
            able = [each for each in sound if each.install.cards_of(device.kind)]
            found = exam.surveys.get(device.kind, cards.Survey())
            for each in sound:
                is_optional = not devices or (bool(able) and not frameworks)
                if each in able or device.kind in each.install.why_absent:
                    walked = each.check_card(device, chain, found, opens_cards)
                    is_busy_and_unasked = not devices and "busy" in walked.links[-1].text
                    is_excused = (is_optional and each not in able) or is_busy_and_unasked
                    exam.chains.append(_as_warning(walked) if is_excused else walked)
    return exam


def _check_imports(software: Sequence[Software], kinds: Sequence[str] | None, on_cpu: bool) -> None:
    def neighbours(one: Software) -> list[Software]:
        return [other for other in software if other is not one and other.install.python == one.install.python]

    def check(one: Software) -> None:
        one.check_imports(kinds, on_cpu, [other.install.framework for other in neighbours(one)])

    # One at a time where there are cards: an import can open one.
    pool = ThreadPoolExecutor(1 if kinds else None)
    try:
        list(pool.map(check, software))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for one in software:
        if not all(other.install.description for other in neighbours(one)):
            one.chain.links = [link for link in one.chain.links if link.name != "import order"]


def _as_warning(chain: Chain) -> Chain:
    """A card that nobody asked this framework to use."""
    links = [replace(link, state="warning") if link.state == "broken" else link for link in chain.links]
    return Chain(chain.subject, links)
