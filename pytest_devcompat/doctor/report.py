"""An examination as lines, as JSON, and as a summary that is safe to publish."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pytest_devcompat import __version__
from pytest_devcompat.doctor.links import Examination
from pytest_devcompat.privacy import scrub
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import counted, one_line
from pytest_devcompat.system.cards import Card

_MARKS = {
    "ok": ("ok", "plain"),
    "absent": ("-", "plain"),
    "warning": ("WARNING", "yellow"),
    "broken": ("BROKEN", "red"),
}
_ADDRESS = re.compile(r"(?<![\w.])(?:10|172|192)(?:\.\d{1,3}){3}(?![\w.])")


def lines_of(exam: Examination, names_holders: bool = True) -> Iterator[Line]:
    for chain in exam.chains:
        if chain.links:
            yield chain.subject, "bold"
        for link in chain.links:
            mark, style = _MARKS[link.state]
            yield f"  {mark:8}{link.name}: {link.text}", style
            if link.state in ("warning", "broken"):
                notes = {"error": link.error, "fix": link.fix}
                yield from ((f"          {name}: {text}", "plain") for name, text in notes.items() if text)
        for index, card in enumerate(exam.surveys[chain.subject].cards if chain.subject in exam.surveys else ()):
            yield f"          {chain.subject}:{index} {_card_in_words(card, names_holders)}", "plain"
    broken = [f"{chain.fault.name} ({chain.subject})" for chain in exam.chains if chain.fault]
    links = [link for chain in exam.chains for link in chain.links]
    right = dict.fromkeys(link.text for link in links if link.name == "convolution backward" and link.state == "ok")
    warnings = sum(link.state == "warning" for link in links)
    if broken:
        yield f"Broken: {', '.join(broken)}.", "red"
    else:
        yield (
            f"No fault found: {', '.join(right)}" + f"; {counted(warnings, 'warning')} above" * bool(warnings),
            "green",
        )


def as_json(exam: Examination) -> dict[str, Any]:
    links = [{"subject": chain.subject, **asdict(link)} for chain in exam.chains for link in chain.links]
    findings = [
        {"kind": link["kind"], "link": link["name"], "cause": link["text"]}
        | {name: link[name] for name in ("subject", "fix", "error")}
        for link in links
        if link["state"] == "broken"
    ]
    cards = {
        f"{kind}:{index}": {**asdict(card), "holders": [holder._asdict() for holder in card.holders]}
        for kind, found in exam.surveys.items()
        for index, card in enumerate(found.cards)
    }
    return {"findings": findings, "links": links, "cards": cards}


def summary_of(exam: Examination) -> str:
    """Markdown, without folders, names, private addresses, secrets or other people's processes."""
    text = "\n".join(one_line(text) for text, _ in lines_of(exam, names_holders=False))
    text = _ADDRESS.sub("<address>", scrub(text))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"`devcompat doctor` {__version__}:\n\n{fence}text\n{text}\n{fence}\n"


def _card_in_words(card: Card, names_holders: bool) -> str:
    memory = f"{card.used_mb:,} of {card.total_mb:,} MB in use" if card.total_mb else "memory unknown"
    holders = ", ".join(
        f"{holder.name or 'a process'} (pid {holder.pid}, {holder.used_mb:,} MB)" for holder in card.holders
    )
    use = f"held by {holders}" if holders and names_holders else card.busy if holders else ""
    return ", ".join(filter(None, (card.name, card.health, memory, use)))
