"""What the ranks' files say, and whom that points to."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

STAGES = ("import", "join", "all_reduce", "broadcast", "all_gather", "done")


@dataclass
class RankState:
    journal: Path
    pid: int = 0
    rank: int | str | None = None
    size: int | None = None
    stage: str = "import"
    error: str = ""
    wrongs: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the rank of process {self.pid}" if self.rank is None else f"rank {self.rank}"

    def innermost_frame(self) -> str:
        """Of its main thread, which is listed last. Empty if it has not answered the signal for that."""
        threads = self.journal.with_suffix(".stack").read_text(errors="replace").split("most recent call first")
        return next(iter(re.findall(r'File "(.*)", line', threads[-1])), "")


def read_states(folder: Path) -> list[RankState]:
    states = []
    for journal in folder.glob("rank-*.jsonl"):
        state = RankState(journal)
        for line in journal.read_text().split("\n")[:-1]:
            news = json.loads(line)
            state.wrongs += [news.pop("wrong")] if "wrong" in news else []
            vars(state).update(news)
        states += [state] * bool(state.pid)
    return sorted(states, key=lambda state: (len(str(state)), str(state)))


def stragglers(states: Sequence[RankState], stage: str, framework: str) -> str:
    """Names those that wait outside the framework, or else those that have not reached the stage. Empty if none."""
    waiting = [state for state in states if state.stage != "done"]
    astray = [state for state in waiting if framework not in Path(state.innermost_frame()).parts[:-1]]
    silent = astray or [state for state in waiting if STAGES.index(state.stage) < STAGES.index(stage)]
    return " and ".join(f"{state} fell silent at {state.stage}" for state in silent)


def who_is_silent(states: Sequence[RankState], counts: Sequence[int], node: int, framework: str) -> str:
    """For ranks that have stopped moving, and have been asked for their stacks."""
    if len(states) < counts[node] and (states or len(counts) == 1):
        started = ", ".join(map(str, states)) or "none"
        return f"only {len(states)} of this machine's {counts[node]} ranks started: {started}"
    stage = max((state.stage for state in states), key=STAGES.index, default="join")
    if silent := stragglers(states, stage, framework):
        return silent
    if len(counts) == 1:
        return f"every rank waits in {stage}, so the link between them is silent"
    others = [number for number in range(len(counts)) if number != node]
    ranks = sorted(set(range(sum(counts))) - {state.rank for state in states}) if stage != "join" else []
    named = f"rank {', '.join(map(str, ranks))} on " * bool(ranks) + f"node {' or '.join(map(str, others))}"
    return f"every rank here waits in {stage}, so the silent one is {named}, or the network to it"
