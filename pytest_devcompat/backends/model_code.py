"""Source text that the bindings of whole models and of optimizers share."""

from __future__ import annotations

import re
import textwrap

from pytest_devcompat.ops.record import Attributes


def model_class(base: str, method: str, layers: str, forward: str) -> str:
    """`layers` has a line `name = layer` for each, and `forward` calls them by those names."""
    names = re.findall(r"(?m)^(\w+) = ", layers)
    layers, forward = (
        re.sub(rf"(?<![\w.])({'|'.join(names)})(?=\(| = )", r"self.\1", text) for text in (layers, forward)
    )
    return (
        f"class Net({base}):\n    def __init__(self):\n        super().__init__()\n"
        f"{textwrap.indent(layers, ' ' * 8)}\n\n"
        f"    def {method}(self, x):\n{textwrap.indent(forward, ' ' * 8)}\n"
    )


def parameter_paths(a: Attributes, norm_names: tuple[str, str], table_name: str) -> dict[str, str]:
    """Where in the model each trained input lies."""
    paths = {}
    for name in a.trained:
        layer, _, kind = name.partition("_")
        if name in vars(a).get("weights", ()):
            paths[name] = f"lstm.{name}"
        elif layer == "norm":
            paths[name] = f"norm.{norm_names[kind == 'bias']}"
        else:
            paths[name] = f"{layer}.{kind or table_name}"
    return paths


def batch_of_step(a: Attributes) -> str:
    """The images and labels. Those of a model that has a `size` are cropped further at each `step`."""
    crop = f": {vars(a).get('size')} - step"
    return f"x[:, :, {crop}, {crop}], label[:, {crop}, {crop}]" if "size" in vars(a) else "x, label"


def giving_gradients(a: Attributes) -> str:
    """For Paddle and PyTorch. An optimizer's cell must depend on no other kernel, but a graph has to compute."""
    if a.mode == "graph":
        return """\
def product(parameter, slope):
    return parameter * slope

def give_gradient(parameter, slope):
    compiled(product)(parameter, slope).backward(tensor(np.ones(slope.shape), dtype_of(slope)))
"""
    return "def give_gradient(parameter, slope):\n    parameter.grad = slope\n"
