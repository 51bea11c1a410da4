"""Starts ranks through `paddle.distributed.launch`."""

from __future__ import annotations

from pytest_devcompat.backends.ranks import RANK_IS_IN, Launch, Ranks, as_flags


def launch(ranks: Ranks) -> Launch:
    options = {"nproc_per_node": ranks.local, "log_dir": ranks.folder, "host": ranks.own_address}
    if len(ranks.counts) > 1:
        options |= {"master": f"{ranks.master}:{ranks.port}", "nnodes": len(ranks.counts), "rank": ranks.node}
    command = [ranks.python, "-m", "paddle.distributed.launch", *as_flags(options), *ranks.script]
    variables = {RANK_IS_IN: "PADDLE_TRAINER_ID"}
    if ranks.kind == "cpu":
        variables["CUSTOM_DEVICE_ROOT"] = ""
        # The launcher wants an entry for each rank, even where there is to be no card.
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(["-1"] * ranks.local)
        variables["PADDLE_DISTRI_BACKEND"] = "gloo"
    return Launch(command, variables)
