"""Writes what is published of a matrix: an archive, a summary, and a page of the confirmed defects."""

from __future__ import annotations

import io
import lzma
import math
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import as_json, write_whole
from pytest_devcompat.matrix.gathering import files_of
from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.matrix.query import clearest
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.matrix.reports.markdown import code, markdown, table, text
from pytest_devcompat.matrix.reports.report import Report
from pytest_devcompat.matrix.reports.wording import counted
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.matrix.verdicts import is_red
from pytest_devcompat.probing.knowledge import report_of

_OUR_SCRIPT = b"Written by pytest-devcompat."
_LONG_MEMORY = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 64 << 20}]
"""The releases repeat each other, many megabytes apart."""
_UNCUT = 10_000

Sighting = tuple[Cell, Finding]


def publish(sources: Mapping[str, Stored], folder: Path, name: str) -> list[Path]:
    matrix = merge({source: stored.matrix for source, stored in sources.items()})
    matrix["timings"] = []  # they tell of one machine's load on one day
    report = report_of(Stored(matrix, folder / "matrix.json"))
    holders = {file: stored for stored, file in files_of(sources) if stored.has(file)}
    missing = {file for _, file in files_of(sources)} - holders.keys()
    obstacles = [*report.warnings, *[f"{counted(len(missing), 'script')} cannot be found."] * bool(missing)]
    obstacles += ["A device is emulated."] * any(target["emulated"] for target in matrix["targets"].values())
    if obstacles:
        raise SetupError(f"only whole runs on real devices are published. {' '.join(obstacles)}")
    sightings = _sightings(report)
    files = {
        f"{name}.tar.xz": _archive(matrix, holders, name),
        f"{name}.md": markdown(report, math.inf).encode(),
        "defects.md": "\n\n".join(_defects_page(report, sightings)).encode() + b"\n",
    }
    for defect, seen in sightings.items():
        script = clearest(matrix, seen)[1]["repro"]
        files[f"defects/{defect.id}.py"] = holders[script].read(script) or b"" if script else b""
    (folder / "defects").mkdir(parents=True, exist_ok=True)
    for path in (folder / "defects").glob("*.py"):
        if _OUR_SCRIPT in path.read_bytes():
            path.unlink()
    for file, content in files.items():
        write_whole(folder / file, content)
    return [folder / file for file in files]


def _archive(matrix: Matrix, holders: Mapping[str, Stored], name: str) -> bytes:
    """With no owner and no date, so that the same matrix gives the same bytes."""
    packed = io.BytesIO()
    with lzma.open(packed, "wb", filters=_LONG_MEMORY) as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        for file in ("matrix.json", *sorted(holders)):
            content = holders[file].read(file) or b"" if file in holders else as_json(matrix)
            member = tarfile.TarInfo(f"{name}/{file}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _sightings(report: Report) -> dict[KnownDefect, list[Sighting]]:
    by_id: dict[str | None, list[Sighting]] = {}
    for cell in report.matrix["cells"]:
        for finding in cell["findings"]:
            by_id.setdefault(finding["known"], []).append((cell, finding))
    return {defect: by_id[name] for name, defect in sorted(report.defects.items()) if name in by_id}


def _defects_page(report: Report, sightings: Mapping[KnownDefect, list[Sighting]]) -> Iterator[str]:
    matrix, targets = report.matrix, report.matrix["targets"]
    others = sum(any(is_red(cell, finding) for finding in cell["findings"]) for cell in matrix["cells"])
    yield "# Confirmed defects"
    yield (
        f"Each was traced to its framework, and showed in the published matrix of "
        f"{counted(len({cell['op'] for cell in matrix['cells']}), 'op')}. Its script needs only the framework and "
        "NumPy, and exits with 1 while the defect is there. \u2715 marks the releases that showed it; the others "
        "passed, or were not probed with its ops."
        + f" In {counted(others, 'cell')} the matrix also has failures that have not been traced."
        * bool(others)
    )
    for framework in dict.fromkeys(targets[target]["framework"] for target in report.names):
        versions = list(
            dict.fromkeys(targets[t]["version"] for t in report.names if targets[t]["framework"] == framework)
        )
        own = {d: seen for d, seen in sightings.items() if targets[seen[0][0]["target"]]["framework"] == framework}
        shown = {defect: {targets[cell["target"]]["version"] for cell, _ in seen} for defect, seen in own.items()}
        yield f"## {text(framework)}"
        yield table(
            ["Defect", *map(text, versions)],
            ([f"[{text(d.summary)}](#{d.id})", *("\u2715" * (v in shown[d]) for v in versions)] for d in own),
        )
        for defect, seen in own.items():
            cell, finding = clearest(matrix, seen)
            where = f"{report.names[cell['target']]}, {cell['dtype']}, {cell['mode']} mode, {cell['phase']}"
            lines = [
                f"Ops: {text(', '.join(sorted({cell['op'] for cell, _ in seen})))}",
                f"Seen with {code(cell['api'])} in {text(where)}: {finding['verdict']}, {code(finding['message'])}",
                f"Why it is the framework's: {text(defect.evidence, _UNCUT)}",
                *[f"Tried, and right: {text('; '.join(finding['workarounds']))}"] * bool(finding["workarounds"]),
                *["It comes and goes by chance"] * defect.intermittent,
                f"[Script](defects/{defect.id}.py)",
            ]
            yield from (f"### {defect.id}", text(defect.summary, _UNCUT), "\n".join(f"- {line}" for line in lines))
