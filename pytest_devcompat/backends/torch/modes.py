"""Autocast, `torch.export` and second gradients."""

from __future__ import annotations

from typing import Any

import torch

from pytest_devcompat.backends.torch.calls import place


def mixed_precision(model: Any, level: str, dtype: str) -> Any:
    def run(*inputs: Any) -> Any:
        with torch.autocast(place().type, getattr(torch, dtype)):
            return model(*inputs)

    return run


def export(model: Any, stem: str, examples: Any) -> str:
    torch.export.save(torch.export.export(model, tuple(examples)), stem + ".pt2")
    return stem + ".pt2"


def loaded(path: str) -> Any:
    return torch.export.load(path).module()


def second_gradients(op: Any, inputs: Any, trainable: Any, upstream: Any, directions: Any) -> list[Any]:
    leaves = [inputs[position].requires_grad_() for position in trainable]
    seeds = [seed.requires_grad_() for seed in upstream]
    outputs = op(*inputs)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    first = torch.autograd.grad(outputs[: len(seeds)], leaves, seeds, create_graph=True)
    along_directions: Any = sum((slope * direction).sum() for slope, direction in zip(first, directions))
    # A constant gradient, such as that of floor, is part of no graph. Adding this zero makes sure that there is one.
    zero = 0 * seeds[0].sum()
    variables = leaves + seeds
    second = torch.autograd.grad(along_directions + zero, variables, allow_unused=True)
    # Adding real zeros also replaces the placeholders without memory that PyTorch returns for some zero gradients.
    zeros = [torch.zeros_like(variable) for variable in variables]
    return [zero if slope is None else zero + slope for zero, slope in zip(zeros, second)]
