"""Answers a needs file from a matrix, for `check` and `query --needs`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.evidence import gaps_in_answer
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.model_check import wording
from pytest_devcompat.model_check.answer import BLOCKER, LIKELY, Answer, answers
from pytest_devcompat.model_check.needs import Needs


def tell(needs: Needs, stored: Stored, selection: Selection, as_json: bool, warnings: Sequence[str] = ()) -> int:
    matrix = stored.matrix
    found = answers(needs, matrix, selection.targets(matrix))
    if not found:
        names = ", ".join(names_of(matrix.targets).values())
        raise SetupError(f"unknown: {stored.path} has no such target with {needs.framework}. Its targets are {names}.")
    gaps = [*matrix.problems, *_gaps(needs, matrix, selection, found)]
    notes = [*needs.notes, *gaps]
    if any(answer.of_kind(BLOCKER, LIKELY) for answer in found):
        status = FINDINGS
    elif gaps or not all(answer.is_whole(needs) for answer in found):
        status = COULD_NOT_RUN
    else:
        status = FINE
    if as_json:
        plain = [wording.plain(answer) for answer in found]
        findings = [{"target": one["target"], **finding} for one in plain for finding in one.pop("findings")]
        show_json({"status": status, "answers": plain, "findings": findings, "notes": [*notes, *warnings]})
    else:
        show((f"note: {note}", "yellow") for note in notes)
        show(wording.lines_of(found, needs, stored.folder, matrix.known_defects))
    return status


def _gaps(needs: Needs, matrix: Matrix, selection: Selection, found: Sequence[Answer]) -> Iterator[str]:
    if not matrix.complete:
        yield "the matrix is from a run that was stopped"
    answered = {answer.target for answer in found}
    for options in gaps_in_answer(selection, lambda part: not answered.isdisjoint(part.targets(matrix))):
        yield f"unknown: the matrix has no target with {needs.framework} for {options}. Probe that, or leave it out"
    for answer in found:
        if not answer.has_evidence:
            yield f"unknown: none of the script's calls was checked with {answer.name}"
