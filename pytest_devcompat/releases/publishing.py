"""Writes what is published of a matrix: an archive, a summary, and a page of the confirmed defects."""

from __future__ import annotations

import contextlib
import io
import lzma
import math
import re
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import as_json
from pytest_devcompat.matrix.gathering import files_of
from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.matrix.query import clearest
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.matrix.verdicts import is_red
from pytest_devcompat.own_files import DEFECTS_PAGE, MARKDOWN, FileKind, sealed, write_whole
from pytest_devcompat.reports.knowledge import report_of
from pytest_devcompat.reports.markdown import code, markdown, table, text
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.wording import counted

_OUR_MEMBER = re.compile(r"[^/]+/(matrix\.json|repro/.+\.py|cases/.+\.json)")
_LONG_MEMORY = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 64 << 20}]
"""The releases repeat each other, many megabytes apart."""
_UNCUT = 10_000

Sighting = tuple[Cell, Finding]


def publish(sources: Mapping[str, Stored], folder: Path, name: str) -> list[Path]:
    check_output(folder, name)
    matrix = merge({source: stored.matrix for source, stored in sources.items()})
    matrix.timings = []  # they tell of one machine's load on one day
    report = report_of(Stored(matrix, folder / "matrix.json"))
    holders = {file: stored for stored, file in files_of(sources) if stored.has(file)}
    missing = {file for _, file in files_of(sources)} - holders.keys()
    obstacles = [*report.warnings, *[f"{counted(len(missing), 'script')} cannot be found."] * bool(missing)]
    obstacles += ["A device is emulated."] * any(target.emulated for target in matrix.targets.values())
    if obstacles:
        raise SetupError(f"only whole runs on real devices are published. {' '.join(obstacles)}")
    sightings = _sightings(report)
    files = {
        f"{name}.tar.xz": _archive(matrix, holders, name),
        f"{name}.md": sealed(markdown(report, math.inf)),
        "defects.md": sealed("\n\n".join(_defects_page(report, sightings)) + "\n"),
    }
    for defect, seen in sightings.items():
        script = clearest(matrix, seen)[1].repro
        files[f"defects/{defect.id}.py"] = holders[script].read(script) or b"" if script else b""
    earlier_scripts = _published_scripts(folder)
    script_kind = FileKind("script", lambda content: content.replace(b"\r\n", b"\n") in earlier_scripts)
    for file in files:
        if file.startswith("defects/"):
            script_kind.check(folder / file, "--output")
    (folder / "defects").mkdir(parents=True, exist_ok=True)
    for path in _linked_scripts(folder):
        script_kind.remove(path)
    for file, content in files.items():
        write_whole(folder / file, content)
    return [folder / file for file in files]


def check_output(folder: Path, name: str) -> None:
    _ARCHIVE.check(folder / f"{name}.tar.xz", "--output or --name")
    MARKDOWN.check(folder / f"{name}.md", "--output or --name")
    DEFECTS_PAGE.check(folder / "defects.md", "--output")


def _is_our_archive(content: bytes) -> bool:
    """Ours start with a matrix that has no date, and hold nothing else but its scripts and cases."""
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:xz") as archive:
            members = archive.getmembers()
    except (tarfile.TarError, EOFError, lzma.LZMAError):
        return False
    is_ours = [member.mtime == 0 and _OUR_MEMBER.fullmatch(member.name) for member in members]
    return bool(members) and members[0].name.endswith("/matrix.json") and all(is_ours)


_ARCHIVE = FileKind("archive", _is_our_archive)


def _linked_scripts(folder: Path) -> list[Path]:
    """Those that the page of defects there links to."""
    page = folder / "defects.md"
    links = re.findall(rb"\[Script\]\((defects/[\w.-]+\.py)\)", page.read_bytes()) if page.exists() else []
    return [folder / link.decode() for link in links]


def _published_scripts(folder: Path) -> set[bytes]:
    """The contents of the scripts in `defects/` that are still as an archive there has them."""
    on_disk = {path.read_bytes().replace(b"\r\n", b"\n") for path in _linked_scripts(folder) if path.is_file()}
    published: set[bytes] = set()
    for path in folder.glob("*.tar.xz") if on_disk else ():
        with contextlib.suppress(tarfile.TarError, EOFError, lzma.LZMAError), tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".py") and (file := archive.extractfile(member)):
                    published |= on_disk & {file.read()}
    return published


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
    for cell in report.matrix.cells:
        for finding in cell.findings:
            by_id.setdefault(finding.known, []).append((cell, finding))
    return {defect: by_id[name] for name, defect in sorted(report.defects.items()) if name in by_id}


def _defects_page(report: Report, sightings: Mapping[KnownDefect, list[Sighting]]) -> Iterator[str]:
    matrix, targets = report.matrix, report.matrix.targets
    others = sum(any(is_red(cell, finding) for finding in cell.findings) for cell in matrix.cells)
    yield "# Confirmed defects"
    yield (
        f"Each was traced to its framework, and showed in the published matrix of "
        f"{counted(len({cell.op for cell in matrix.cells}), 'op')}. Its script needs only the framework and "
        "NumPy, and exits with 1 while the defect is there. \u2715 marks the releases that showed it; the others "
        "passed, or were not probed with its ops."
        + f" In {counted(others, 'cell')} the matrix also has failures that have not been traced."
        * bool(others)
    )
    for framework in dict.fromkeys(targets[target].framework for target in report.names):
        versions = list(dict.fromkeys(targets[t].version for t in report.names if targets[t].framework == framework))
        own = {d: seen for d, seen in sightings.items() if targets[seen[0][0].target].framework == framework}
        shown = {defect: {targets[cell.target].version for cell, _ in seen} for defect, seen in own.items()}
        yield f"## {text(framework)}"
        yield table(
            ["Defect", *map(text, versions)],
            ([f"[{text(d.summary)}](#{d.id})", *("\u2715" * (v in shown[d]) for v in versions)] for d in own),
        )
        for defect, seen in own.items():
            cell, finding = clearest(matrix, seen)
            where = f"{report.names[cell.target]}, {cell.dtype}, {cell.mode} mode, {cell.phase}"
            lines = [
                f"Ops: {text(', '.join(sorted({cell.op for cell, _ in seen})))}",
                f"Seen with {code(cell.api)} in {text(where)}: {finding.verdict}, {code(finding.message)}",
                f"Why it is the framework's: {text(defect.evidence, _UNCUT)}",
                *[f"Tried, and right: {text('; '.join(finding.workarounds))}"] * bool(finding.workarounds),
                *["It comes and goes by chance"] * defect.intermittent,
                f"[Script](defects/{defect.id}.py)",
            ]
            yield from (f"### {defect.id}", text(defect.summary, _UNCUT), "\n".join(f"- {line}" for line in lines))
