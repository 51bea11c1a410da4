"""Shows regressions, fixes, changed findings and lost coverage.

Exits with 1 if anything changed for the worse, or NEW has a failure that OLD does not hold.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import MATRIX_HELP, add_json
from pytest_devcompat.cli.output import place_of, show, show_json
from pytest_devcompat.comparison.changes import Change
from pytest_devcompat.comparison.diff import TargetDiff, count, diff, has_worsened
from pytest_devcompat.comparison.evidence import gaps_in_comparison
from pytest_devcompat.engine.planning.earlier_cases import open_for_comparing
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.decoding import without_garbage_collection
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.query import Selection, matches
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.privacy import hide_secrets
from pytest_devcompat.reports.knowledge import known_defects
from pytest_devcompat.reports.markdown import comparison_blocks, fitted, text
from pytest_devcompat.reports.text import comparison_lines
from pytest_devcompat.reports.wording import tally
from pytest_devcompat.words import words_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help=MATRIX_HELP)
    parser.add_argument("new", type=Path, metavar="NEW", nargs="?", help="default: OLD, for use with --from and --to")
    parser.add_argument("--from", dest="old_version", metavar="VERSION", help="take only this release of OLD")
    parser.add_argument("--to", dest="new_version", metavar="VERSION", help="take only this release of NEW")
    parser.add_argument("--op", action="append", default=[], metavar="GLOBS", help="compare only these ops")
    parser.add_argument("--all", action="store_true", help="cut no list short, and list what may be chance")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    add_json(parser)


@without_garbage_collection()
def main(arguments: argparse.Namespace) -> int:
    if not (arguments.new or (arguments.old_version and arguments.new_version)):
        raise SetupError("name two matrices, or one with --from=VERSION and --to=VERSION.")
    old = open_for_comparing(arguments.old)
    new = open_for_comparing(arguments.new) if arguments.new else old
    ops = words_in(arguments.op)
    before, after = _part(old, arguments.old_version, ops), _part(new, arguments.new_version, ops)
    diffs = diff(before, after, known_defects())
    if not before.cells:
        raise SetupError(f"{old.path} has no {'such ' * bool(ops)}cell, so there is nothing to compare with.")
    if after.targets and not any(target.is_paired for target in diffs):
        having = (f"{s.path} has {', '.join(names_of(m.targets).values())}" for s, m in ((old, before), (new, after)))
        raise SetupError(f"no two targets share a framework and a kind of device: {', and '.join(having)}.")
    comparisons = [target.summary() for target in diffs]
    if not has_worsened(comparisons) and (gaps := list(gaps_in_comparison(before, after, diffs, ops))):
        raise SetupError(
            f"cannot tell whether {new.path} is worse than {old.path}: {'; '.join(gaps)}. "
            "Compare whole runs that probed the same cells."
        )
    notes = [f"{stored.path} is from a run that was stopped" for stored in (old, new) if not stored.matrix.complete]
    notes += [f"{new.path} had a problem: {problem}" for problem in new.matrix.problems]
    compared = {target.before for target in diffs}
    if others := [name for name in names_of(before.targets).values() if name not in compared]:
        notes.append(f"not compared: {', '.join(others)}")
    if arguments.json:
        targets = [
            {"before": t.before, "after": t.after, "environment": t.environment, "notes": t.notes} for t in diffs
        ]
        changes = [_plain(target, change) for target in diffs for change in target.changes]
        show_json(
            {
                **{
                    "worse": has_worsened(comparisons),
                    "counts": count(comparisons),
                    "targets": targets,
                    "notes": notes,
                },
                "changes": [change for change in changes if change["kind"] != "unconfirmed"],
                "unconfirmed": [change for change in changes if change["kind"] == "unconfirmed"],
            }
        )
    elif arguments.markdown:
        blocks = [f"## Device compatibility: {tally(comparisons)}", *comparison_blocks(comparisons), *map(text, notes)]
        sys.stdout.buffer.write(hide_secrets(fitted(blocks)).encode())
    else:
        show([*comparison_lines(comparisons, new.folder, arguments.all), *((f"note: {n}", "plain") for n in notes)])
    return FINDINGS if has_worsened(comparisons) else FINE


def _part(stored: Stored, version: str | None, ops: list[str]) -> Matrix:
    matrix = stored.matrix
    targets = Selection(version=[version.lower()] if version else []).targets(matrix)
    if version and not targets:
        raise unknown_name(f"release in {stored.path},", version, {t.version: 0 for t in matrix.targets.values()})
    if not (version or ops):
        return matrix
    cells = [cell for cell in matrix.cells if cell.target in targets and matches(cell.op, ops)]
    return msgspec.structs.replace(matrix, targets=targets, cells=cells)


def _plain(target: TargetDiff, change: Change) -> dict[str, Any]:
    plain: dict[str, Any] = {"kind": change.kind, "worse": change.worse, **place_of(change.cell)}
    plain |= {"before": change.before, "after": change.after, "note": change.note, "compared_with": target.before}
    finding = msgspec.to_builtins(change.finding or {})
    return plain | {name: finding.get(name) for name in ("known", "message", "condition", "repro")}
