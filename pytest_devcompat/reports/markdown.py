"""A report that fits in a pull request's comment or a job's summary."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_devcompat.matrix.query import distinct
from pytest_devcompat.matrix.records import VERDICTS, Comparison
from pytest_devcompat.matrix.verdicts import is_red
from pytest_devcompat.reports.report import SIGNS, Report
from pytest_devcompat.reports.wording import accusation, counted, cut, label, one_line, statement, tally

LONGEST = 60_000
"""Characters. GitHub takes 65,536 in a comment."""
MOST_ITEMS = 15
LONGEST_TEXT = 300

_ACTIVE = re.compile(
    r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+#=]|(?<=^\d)[.)](?= )", re.IGNORECASE
)
_CUT_SHORT = "The rest is too long for a comment. `devcompat report` writes a page with every cell."


def markdown(report: Report, longest: float = LONGEST) -> str:
    blocks = [
        "# Device compatibility",
        *(f"> **Problem:** {code(warning)}" for warning in report.warnings[:MOST_ITEMS]),
    ]
    if baseline := report.matrix.baseline:
        blocks += [f"## Against the baseline: {tally(baseline)}", *comparison_blocks(baseline)]
    if report.outliers:
        blocks += ["## Unlike their peers", _listed(_outliers(report))]
    blocks += ["## Cells", _counts(report)]
    if failures := list(_failures(report)):
        blocks += ["## Failures that are no known defect", _listed(failures)]
    if report.history:
        blocks += ["## From release to release", *comparison_blocks(report.history)]
    return fitted([*blocks, *_ops(report)], longest)


def comparison_blocks(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for comparison in comparisons:
        yield f"### {text(comparison.before)} \u2192 {text(comparison.after)}: {tally([comparison])}"
        if comparison.environment:
            yield f"Environment: {', '.join(map(code, comparison.environment[:MOST_ITEMS]))}"
        items = [
            f"**{text(label(group))}** {text(statement(group))}" + f"<br>{code(group.message)}" * bool(group.message)
            for group in comparison.groups
            if group.kind != "unconfirmed"
        ]
        # Or a release with many regressions would seem to have fixed nothing.
        fixes = [item for item in items if item.startswith("**fixed")]
        for part in ([item for item in items if not item.startswith("**fixed")], fixes):
            yield from [_listed(part)] * bool(part)
        yield from map(text, comparison.notes)


def fitted(blocks: Iterable[str], longest: float = LONGEST) -> str:
    """A block that does not fit is left out whole, so that none is left open."""
    kept, room, left_out = [], longest, False
    for block in blocks:
        if len(block) + 2 <= room:
            kept.append(block)
            room -= len(block) + 2
        else:
            left_out = True
    return "\n\n".join([*kept, *[_CUT_SHORT] * left_out]) + "\n"


def text(words: str, longest: int = LONGEST_TEXT) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", cut(one_line(words).strip(), longest))
    return html.escape(escaped, quote=False).replace("@", "@<!-- -->").replace(" -&gt; ", " \u2192 ")


def code(words: str) -> str:
    """GitHub makes no mention, link or emoji of what is inside."""
    return f"<code>{text(words)}</code>"


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    more = [f"and {len(every) - MOST_ITEMS:,} more"] * (len(every) > MOST_ITEMS)
    return "\n".join(f"- {item}" for item in (*every[:MOST_ITEMS], *more))


def _outliers(report: Report) -> Iterator[str]:
    for outlier in report.outliers:
        own = f"<br>Unlike its peers: {code('; '.join(outlier.environment))}" * bool(outlier.environment)
        yield f"**{text(accusation(outlier))}**: {text('; '.join(outlier.ops))}{own}"


def _counts(report: Report) -> str:
    head = ["Target", *(f"{SIGNS[verdict][0]} {verdict}" for verdict in report.verdicts)]
    rows = ([text(name), *(report.counts[t][v] or "" for v in report.verdicts)] for t, name in report.names.items())
    return table(head, rows)


def _failures(report: Report) -> Iterator[str]:
    red = ((cell, finding) for cell in report.matrix.cells for finding in cell.findings if is_red(cell, finding))
    for cell, finding in distinct(red):
        what = f"{cell.op} {cell.phase}, {cell.dtype}, {report.names[cell.target]}"
        cure = f"<br>Tried, and right: {text('; '.join(finding.workarounds))}" * bool(finding.workarounds)
        condition = f", {text(finding.condition)}" if finding.condition else ""
        yield f"**{finding.verdict}** {text(what)}{condition}<br>{code(finding.message)}{cure}"


def _ops(report: Report) -> Iterator[str]:
    """Each op's worst verdict, and how many of the cells that ran pass."""
    verdicts: dict[str, dict[str, list[str]]] = {}
    for cell in report.matrix.cells:
        verdicts.setdefault(cell.op, {}).setdefault(cell.target, []).append(cell.verdict)

    def entry(own: list[str]) -> str:
        run = len(own) - own.count("not-run")
        return (
            f"{SIGNS[min(set(own), key=VERDICTS.index)][0]} {own.count('pass')}/{run}" if run else SIGNS["not-run"][0]
        )

    rows = ([text(op), *(entry(verdicts[op].get(t, [])) for t in report.names)] for op in sorted(verdicts))
    grid = table(["Op", *map(text, report.names.values())], rows)
    title = f"{counted(len(verdicts), 'op')}: the worst verdict, and the cells that pass"
    yield f"<details><summary>{title}</summary>\n\n{grid}\n\n</details>"
