"""Checks whether a framework, a toolkit and a driver have versions that their makers recommend together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_devcompat.toml_data import read_toml

_PARTS_OF_A_SERIES = {"cann": 2, "cuda": 1}
"""The table lists CANN by major and minor version, and CUDA by major version alone."""


class Mismatch(NamedTuple):
    cause: str
    fix: str


def mismatches(framework: str, version: str, installed: Mapping[str, str]) -> Iterator[Mismatch]:
    """`installed` has the versions of `driver`, `cann` and `cuda`, where they are known."""
    table = read_toml(Path(__file__).with_name("version_pairs.toml"))

    cann = installed.get("cann", "")
    recommended = table.get(f"cann_for_{framework}", {}).get(_series(version, parts=2))
    if cann and recommended and _series(cann, _PARTS_OF_A_SERIES["cann"]) not in recommended:
        yield Mismatch(f"{framework} {version} is not paired with CANN {cann}", f"Install CANN {recommended[-1]}.")

    driver = installed.get("driver", "")
    if not _numbers(driver):
        return
    for toolkit, parts in _PARTS_OF_A_SERIES.items():
        toolkit_version = installed.get(toolkit, "")
        least = table[f"least_driver_for_{toolkit}"].get(_series(toolkit_version, parts))
        if least and _numbers(driver) < _numbers(least):
            cause = f"driver {driver} is older than {least}, which {toolkit.upper()} {toolkit_version} is paired with"
            yield Mismatch(cause, f"Update the driver, or use an older {toolkit.upper()}.")


def _numbers(version: str) -> list[int]:
    """The numbers at its start: `24.1.rc2` gives [24, 1]."""
    leading = re.match(r"\d+(\.\d+)*", version)
    if not leading:
        return []
    return [int(part) for part in leading[0].split(".")]


def _series(version: str, parts: int) -> str:
    return ".".join(str(number) for number in _numbers(version)[:parts])
