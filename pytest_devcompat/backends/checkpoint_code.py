"""Source text that the checkpoint bindings of every framework share."""

from __future__ import annotations

from pytest_devcompat.backends.program_text import Programs
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.ops.record import Attributes


def saved_parameters(attrs: Attributes) -> str:
    """Returns the expression for a dict of what the checkpoint holds, damaged as the case asks."""
    if attrs.damage == "wrong_shape":
        taller_weight = "tensor(np.ones((weight.shape[0] + 1, weight.shape[1])), dtype_of(weight))"
        return f'{{"weight": {taller_weight}, "bias": bias}}'
    if attrs.damage == "renamed_keys":
        return '{"weight": weight, "offset": bias}'
    if attrs.damage == "nothing_matched":
        return '{"kernel": weight, "offset": bias}'
    return '{"weight": weight, "bias": bias}'


def cutting(attrs: Attributes, path: str, save_first_parameter: str) -> list[str]:
    """Returns the statements that cut the file at `path` short, if the case asks for that.

    `save_first_parameter` is a statement that saves only the first parameter, to the file "first_" + path.
    """
    if attrs.damage != "cut_file":
        return []
    if attrs.cut == "after_first_parameter":
        # A cut between two records can leave a file that still parses.
        return [save_first_parameter, f'os.truncate("{path}", os.path.getsize("first_{path}"))']
    if attrs.cut == "in_the_middle":
        return [f'os.truncate("{path}", os.path.getsize("{path}") // 2)']
    return [f'os.truncate("{path}", os.path.getsize("{path}") - 1)']


def widening(programs: Programs, attrs: Attributes) -> Code:
    """Returns the code of `widen_conv_weight`, which calls two programs of `programs/checkpoints.py`."""
    settings = [f"rate={attrs.learning_rate}", f"epochs={attrs.epochs}", f"batches={attrs.batches}"]
    settings.append(f"graph={attrs.mode == 'graph'}")
    return programs.code(
        [
            f"wide = widen_through_checkpoints(weight, copies={attrs.wide // attrs.narrow})",
            "return " + call("train_convolution", ["wide", "images", "targets", *settings]),
        ]
    )
