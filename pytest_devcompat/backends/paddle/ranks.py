"""Starts ranks through `paddle.distributed.launch`."""

from __future__ import annotations

from pytest_devcompat.backends.ranks import RANK_IS_IN, Launch, Ranks


def launch(ranks: Ranks) -> Launch:
    options = {"nproc_per_node": ranks.local, "log_dir": ranks.folder, "host": ranks.own_address}
    if len(ranks.counts) > 1:
        options |= {"master": f"{ranks.master}:{ranks.port}", "nnodes": len(ranks.counts), "rank": ranks.node}
    command = [ranks.python, "-m", "paddle.distributed.launch", *(f"--{key}={value}" for key, value in options.items())]
    # The launcher wants an entry for each rank, even where there is to be no card.
    hidden = {"CUSTOM_DEVICE_ROOT": "", "CUDA_VISIBLE_DEVICES": ",".join(["-1"] * ranks.local)}
    variables = {**hidden, "PADDLE_DISTRI_BACKEND": "gloo"} if ranks.kind == "cpu" else {}
    return [*command, *ranks.script], {**variables, RANK_IS_IN: "PADDLE_TRAINER_ID"}
