"""The code of the optimizer bindings. It calls a backend's `programs/optimizers.py`."""

from __future__ import annotations

from pytest_devcompat.backends.program_text import Programs
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import fill_in
from pytest_devcompat.ops.record import Attributes


def optimizing(programs: Programs, constructor: str, attrs: Attributes) -> Code:
    """Returns code that makes a step along each of the given gradients.

    `constructor` is the template of an expression that makes the optimizer from `parameters`.
    """
    return _with_optimizer(programs, constructor, attrs, "optimize", [])


def resuming(programs: Programs, constructors: dict[str, str], attrs: Attributes) -> Code:
    """Returns the code of `resume_optimizer`. `constructors` has a template for "adam" and one for "momentum"."""
    steps = [f"steps={attrs.steps}", f"steps_before_saving={attrs.steps_before_saving}"]
    return _with_optimizer(programs, constructors[attrs.optimizer], attrs, "interrupt_and_resume", steps)


def _with_optimizer(programs: Programs, constructor: str, attrs: Attributes, program: str, options: list[str]) -> Code:
    # An eager cell must depend on no kernel but the optimizer's, so its step is handed the gradient. A graph has to
    # compute something, so its step is another function.
    make_step = "make_graph_step" if attrs.mode == "graph" else "make_eager_step"
    return programs.code(
        [
            "def make_optimizer(parameters):",
            f"    return {fill_in(constructor, attrs)}",
            "",
            "return " + call(program, ["weight", "slopes", "make_optimizer", make_step, *options]),
        ]
    )
