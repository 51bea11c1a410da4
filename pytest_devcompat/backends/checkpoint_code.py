"""Source text that the checkpoint bindings of every framework share."""

from __future__ import annotations

from pytest_devcompat.ops.record import Attributes


def saved_parameters(a: Attributes) -> str:
    """A dict of what the checkpoint holds, damaged as the case asks."""
    taller = "tensor(np.ones((weight.shape[0] + 1, weight.shape[1])), dtype_of(weight))"
    return {
        "wrong_shape": f'{{"weight": {taller}, "bias": bias}}',
        "renamed_keys": '{"weight": weight, "offset": bias}',
        "nothing_matched": '{"kernel": weight, "offset": bias}',
    }.get(a.damage, '{"weight": weight, "bias": bias}')


def cutting(a: Attributes, path: str, save_first_parameter: str) -> str:
    """Statements that cut the file at `path`, if the case asks for it. The given statement saves to "first_" + path."""
    if a.damage != "cut_file":
        return ""
    if a.cut == "after_first_parameter":
        # A cut between two records can leave a file that still parses.
        return f'{save_first_parameter}\nos.truncate("{path}", os.path.getsize("first_{path}"))\n'
    return f'os.truncate("{path}", os.path.getsize("{path}") {"// 2" if a.cut == "in_the_middle" else "- 1"})\n'


REPORT_SKIPPED = """\
if not_loaded:
    raise KeyError("no exception, but the names that were not loaded are returned: check them")
"""
