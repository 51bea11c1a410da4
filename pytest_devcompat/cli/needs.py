"""Answers a needs file from a matrix, for `check` and `query --needs`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.records import Target
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.models import wording
from pytest_devcompat.models.answer import BLOCKER, LIKELY, UNKNOWN, answers
from pytest_devcompat.models.needs import Needs


def tell(
    needs: Needs, stored: Stored, targets: Mapping[str, Target], as_json: bool, warnings: Sequence[str] = ()
) -> int:
    matrix = stored.matrix
    found = answers(needs, matrix, targets)
    if not found:
        names = ", ".join(names_of(matrix["targets"]).values())
        raise SetupError(f"unknown: {stored.path} has no such target with {needs.framework}. Its targets are {names}.")
    notes = [
        *needs.notes,
        *matrix["problems"],
        *["the matrix is from a run that was stopped"] * (not matrix["complete"]),
    ]
    is_whole = needs.complete and not matrix["problems"] and not any(answer.of_kind(UNKNOWN) for answer in found)
    status = FINDINGS if any(a.of_kind(BLOCKER, LIKELY) for a in found) else FINE if is_whole else COULD_NOT_RUN
    if as_json:
        plain = [wording.plain(answer) for answer in found]
        findings = [{"target": one["target"], **finding} for one in plain for finding in one.pop("findings")]
        show_json({"status": status, "answers": plain, "findings": findings, "notes": [*notes, *warnings]})
    else:
        show((f"note: {note}", "yellow") for note in notes)
        show(wording.lines_of(found, needs, stored.folder, matrix["known_defects"]))
    return status
