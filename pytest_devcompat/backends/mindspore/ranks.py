"""Starts ranks through `msrun`."""

from __future__ import annotations

import os
import shlex

from pytest_devcompat.backends.ranks import RANK_IS_IN, Launch, Ranks

MSRUN = "from mindspore.parallel.cluster.run import main; main()"


def launch(ranks: Ranks) -> Launch:
    # No node_rank: msrun would multiply it by the local count, which numbers the ranks wrongly where counts differ.
    options = {
        "worker_num": sum(ranks.counts),
        "local_worker_num": ranks.local,
        "master_addr": ranks.master,
        "master_port": ranks.port,
        "log_dir": ranks.folder,
        "join": True,
        "cluster_time_out": 10 * round(ranks.seconds) + 600,  # so that our own limit comes first
    }
    # msrun starts whichever `python` is on PATH.
    python = ranks.folder / "bin" / "python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(ranks.python)} "$@"\n', encoding="utf-8")
    python.chmod(0o755)
    variables = {"PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}", RANK_IS_IN: "MS_NODE_ID"}
    variables |= {"CUDA_VISIBLE_DEVICES": ""} if ranks.kind == "cpu" else {}
    return [
        ranks.python,
        "-c",
        MSRUN,
        *(f"--{key}={value}" for key, value in options.items()),
        *ranks.script,
    ], variables
