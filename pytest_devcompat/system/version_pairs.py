"""Whether a framework, a toolkit and a driver are versions that their makers pair."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_devcompat.toml_data import read_toml


def mismatches(framework: str, version: str, toolkit: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with its fix. `toolkit` has the versions of `driver`, `cann` and `cuda`, where known."""
    table = read_toml(Path(__file__).with_name("version_pairs.toml"))
    driver, cann, cuda = (toolkit.get(name, "") for name in ("driver", "cann", "cuda"))
    paired = table.get(f"cann_for_{framework}", {}).get(_series(version, 2))
    if cann and paired and _series(cann, 2) not in paired:
        yield f"{framework} {version} is not paired with CANN {cann}", f"Install CANN {paired[-1]}."
    for name, found, parts in (("cann", cann, 2), ("cuda", cuda, 1)):
        least = table[f"least_driver_for_{name}"].get(_series(found, parts))
        if least and _numbers(driver) and _numbers(driver) < _numbers(least):
            cause = f"driver {driver} is older than {least}, which {name.upper()} {found} is paired with"
            yield cause, f"Update the driver, or use an older {name.upper()}."


def _numbers(version: str) -> tuple[int, ...]:
    leading = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, leading[0].split("."))) if leading else ()


def _series(version: str, parts: int) -> str:
    return ".".join(map(str, _numbers(version)[:parts]))
