"""Starts ranks through `msrun`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from pytest_devcompat.backends.ranks import RANK_IS_IN, Launch, Ranks, as_flags

MSRUN = "from mindspore.parallel.cluster.run import main; main()"


def launch(ranks: Ranks) -> Launch:
    # node_rank is left out. msrun would multiply it by the local count, which is wrong if the machines' counts differ.
    options = {
        "worker_num": sum(ranks.counts),
        "local_worker_num": ranks.local,
        "master_addr": ranks.master,
        "master_port": ranks.port,
        "log_dir": ranks.folder,
        "join": True,
        "cluster_time_out": 10 * round(ranks.seconds) + 600,  # Our own time limit must come first.
    }
    command = [ranks.python, "-c", MSRUN, *as_flags(options), *ranks.script]
    search_path = os.environ.get("PATH", os.defpath)
    variables = {"PATH": f"{_folder_with_python(ranks)}{os.pathsep}{search_path}", RANK_IS_IN: "MS_NODE_ID"}
    if ranks.kind == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return Launch(command, variables)


def _folder_with_python(ranks: Ranks) -> Path:
    """msrun starts whichever `python` is first on PATH, so this makes a folder in which that is the right one."""
    python = ranks.folder / "bin" / "python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(ranks.python)} "$@"\n', encoding="utf-8")
    python.chmod(0o755)
    return python.parent
