"""Starts ranks through `torchrun`."""

from __future__ import annotations

from pytest_devcompat.backends.ranks import Launch, Ranks, as_flags


def launch(ranks: Ranks) -> Launch:
    options = {
        "nproc_per_node": ranks.local,
        "nnodes": len(ranks.counts),
        "node_rank": ranks.node,
        "master_addr": ranks.master,
        "master_port": ranks.port,
    }
    command = [ranks.python, "-m", "torch.distributed.run", *as_flags(options), *ranks.script]
    variables = {"CUDA_VISIBLE_DEVICES": ""} if ranks.kind == "cpu" else {}
    return Launch(command, variables)
