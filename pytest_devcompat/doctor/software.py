"""The links of one framework in one interpreter: NumPy, imports, versions, and each device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, Device
from pytest_devcompat.doctor.answers import check_answers
from pytest_devcompat.doctor.installation import Patient
from pytest_devcompat.doctor.links import Broken, Chain, Link
from pytest_devcompat.engine.discovery.installs import Install
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.system import version_pairs
from pytest_devcompat.system.cards import Survey


@dataclass
class Software:
    supervisor: Supervisor
    install: Install
    seconds: float
    chain: Chain = field(init=False)

    def __post_init__(self) -> None:
        self.backend, self.chain = registry.load(self.install.framework), Chain(self.install.framework)

    def check_imports(self, kinds: Sequence[str] | None, on_cpu: bool, neighbours: Sequence[str]) -> None:
        """Looks for cards unless `kinds` is None. `neighbours` are the interpreter's other frameworks."""
        with _ending_at_a_fault(self.chain), contextlib.ExitStack() as stack:
            patient = stack.enter_context(self._patient({}))
            self._import(patient)
            if kinds:
                self._discover(patient, kinds)
            if kinds and on_cpu:  # a framework that has looked for cards may no longer choose the CPU
                patient.stop()
                patient = stack.enter_context(self._patient({}))
                patient.load()
            if on_cpu:
                check_answers(patient, self.backend, CPU, self.chain)
            if kinds is not None and not kinds:
                self._discover(patient, kinds)
            self.chain.links += self._import_order(patient, neighbours)

    def check_card(self, wanted: Device, hardware: Chain, found: Survey, opens: bool) -> Chain:
        chain = Chain(f"{self.install} on {wanted}")
        toolkit = {**self.install.description["toolkit"], **found.versions}
        for cause, fix in version_pairs.mismatches(self.backend.name, self.install.description["version"], toolkit):
            chain.links.append(Link("versions", "warning", cause, fix, "driver-mismatch"))
        if toolkit and not chain.links:
            chain.add("versions", ", ".join(f"{name} {version}" for name, version in toolkit.items()))
        with _ending_at_a_fault(chain):
            device = self._choose(wanted, Chain("", [*hardware.links, *chain.links]), found, chain)
            if opens:
                with self._patient(
                    self.backend.devices.environment(device, self.install.description["version"])
                ) as patient:
                    patient.load()
                    check_answers(patient, self.backend, device, chain)
        if (fault := chain.fault) and fault.name == "libraries":
            # The loader's message need not name the library at fault.
            gap = next((link for link in hardware.links if link.name == "libraries" and link.state == "warning"), None)
            chain.links[-1] = replace(gap, state="broken", error=fault.error) if gap else fault
        return chain

    @contextlib.contextmanager
    def _patient(self, variables: Mapping[str, str]) -> Iterator[Patient]:
        patient = Patient(self.supervisor, self.install.python, self.backend, self.seconds, variables)
        try:
            yield patient
        finally:
            patient.stop()

    def _import(self, patient: Patient) -> None:
        chain, name = self.chain, self.backend.name
        chain.add("python", f"{patient.about['python']}, {self.install.python}")
        numpy, needed = (
            patient.perform("numpy", "import_module", name="numpy")["version"],
            patient.about["numpy_needed"],
        )
        if _is_outside(numpy, needed):
            text, fix = f"{name} needs numpy{needed}, and this is {numpy}", f"Run: pip install 'numpy{needed}'"
            chain.links.append(Link("numpy", "warning", text, fix, "abi-mismatch"))
        else:
            chain.add("numpy", numpy)
        self.install.description = patient.load()
        chain.subject = str(self.install)
        chain.add("import", f"{name} {self.install.description['version']}")
        submodules = patient.perform("submodules", "submodules")["names"]
        for submodule in submodules:
            try:
                patient.perform("submodules", "import_module", name=f"{name}.{submodule}")
            except Broken as broken:
                broken.link = replace(broken.link, text=f"{name}.{submodule} cannot be imported: {broken.link.text}")
                raise
        chain.add("submodules", ", ".join(submodules))

    def _discover(self, patient: Patient, kinds: Sequence[str]) -> None:
        reply: dict[str, Any] = patient.ask("cards", "discover", kinds=list(kinds))
        self.install.cards, self.install.why_absent = reply["cards"], reply["absent"]

    def _import_order(self, patient: Patient, neighbours: Sequence[str]) -> Iterator[Link]:
        """The examination drops a warning about a neighbour that cannot be imported alone either."""
        for place, other in enumerate(neighbours):
            try:
                patient.perform("import order", "import_module", name=other)
            except Broken as broken:
                if not place:
                    text = f"{other} cannot be imported after {self.backend.name} in one process"
                    fix = f"Import {other} first, or keep them in two processes."
                    yield Link("import order", "warning", text, fix, "abi-mismatch", broken.link.error)
                # It may clash with an earlier neighbour, so it is tried again without those.
                if rest := neighbours[place or 1 :]:
                    with self._patient({}) as fresh:
                        fresh.load()
                        yield from self._import_order(fresh, rest)
                return
            yield Link("import order", "ok", f"{other} can be imported after it")

    def _choose(self, wanted: Device, so_far: Chain, found: Survey, chain: Chain) -> Device:
        indices = [card["index"] for card in self.install.cards_of(wanted.kind)]
        seen = ", ".join(f"{wanted.kind}:{index}" for index in indices)
        if not indices:
            reason, suspect = self.install.why_absent[wanted.kind], so_far.suspect
            # Where the vendor's tool lists cards, what is merely absent says less than the framework does.
            if suspect and (suspect.state == "warning" or not found.cards) and suspect.kind != "device-fault":
                raise Broken(suspect.name, suspect.text, suspect.fix, suspect.kind, reason)
            cause, _, fix = reason.rpartition(". ")
            raise Broken("cards", cause or fix, f"{fix}.", "no-device")
        if wanted.index is not None and wanted.index not in indices:
            raise Broken("cards", f"it sees only {seen}", f"Name one of those, or plain {wanted.kind}.", "no-device")
        free = [index for index in indices if not found.card(index).busy]
        if wanted.index is None and not free:
            fix = f"Wait, or name one, as in --device={wanted.kind}:{indices[0]}, to try it all the same."
            raise Broken("cards", f"every {wanted.kind} is busy, so none was tried", fix, "no-device")
        chain.add("cards", f"it sees {seen}")
        return Device(wanted.kind, free[0] if wanted.index is None else wanted.index)


@contextlib.contextmanager
def _ending_at_a_fault(chain: Chain) -> Iterator[None]:
    try:
        yield
    except Broken as broken:
        chain.links.append(broken.link)


def _is_outside(version: str, needed: str) -> bool:
    with contextlib.suppress(InvalidSpecifier, ValueError):
        return bool(needed) and not SpecifierSet(needed).contains(version, prereleases=True)
    return False
