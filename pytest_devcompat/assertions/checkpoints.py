"""Whether a checkpoint really is in a model."""

from __future__ import annotations

import difflib
import fnmatch
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.assertions.framework import Framework, framework_of
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.words import SHOWN_NAMES, listed
from pytest_devcompat.worker.stand_ins import distance

Checkpoint = Mapping[str, Any] | str | os.PathLike[str]


def assert_checkpoint_loaded(
    model: Any, checkpoint: Checkpoint | Sequence[Checkpoint], optimizer: Any = None, ignore: str | Sequence[str] = ()
) -> None:
    """Call it after your own loading. It changes nothing.

    `checkpoint` is a mapping, a path, or a list of those. With `optimizer`, it must also hold the state that resuming
    needs. `ignore` has globs for the parameters that are meant to stay as they are, such as a new head.
    """
    __tracebackhide__ = True
    framework = framework_of(model)
    stored, patterns = _entries(framework, checkpoint), [ignore] if isinstance(ignore, str) else ignore
    every = framework.layers.stored_values(model)
    own = {name: value for name, value in every.items() if not any(fnmatch.fnmatchcase(name, p) for p in patterns)}
    if not own:
        raise AssertionError("the model has no parameter to check" + " that `ignore` leaves" * bool(every))
    missing, unused = [name for name in own if name not in stored], [name for name in stored if name not in every]
    clashes = [name for name in own if name in stored and _shape(stored[name]) != _shape(own[name])]
    differing = [n for n in own if n in stored and n not in clashes and not _is_equal(framework, own[n], stored[n])]
    lines = list(_about_names(missing, unused, len(stored)))
    lines += _about_shapes({name: (_shape(stored[name]), _shape(own[name])) for name in clashes})
    if differing:
        advice = "Load it before this check and before any step."
        lines.append(f"With other values than the checkpoint's: {listed(differing)}. {advice}")
    if optimizer is not None and (lacking := framework.layers.missing_optimizer_state(model, optimizer, list(stored))):
        lines.append(
            f"It lacks the optimizer's state: {listed(lacking)}. So it holds weights to start from, and cannot resume "
            f"a run. To resume, {framework.layers.CHECKPOINT_ADVICE}."
        )
    if lines:
        counts = {"missing": missing, "of another shape": clashes, "with other values": differing}
        told = "".join(f", {len(names)} {what}" for what, names in counts.items() if names)
        loaded = len(own) - sum(map(len, counts.values()))
        raise AssertionError("\n".join([f"{loaded} of the model's {len(own)} parameters are loaded{told}.", *lines]))


def _entries(framework: Framework, checkpoint: Checkpoint | Sequence[Checkpoint]) -> dict[str, Any]:
    if isinstance(checkpoint, str | os.PathLike):
        if not os.path.isfile(checkpoint):
            raise AssertionError(f"there is no checkpoint file {os.fspath(checkpoint)}")
        try:
            content = framework.layers.read_checkpoint(os.fspath(checkpoint))
        except Exception as error:
            raise AssertionError(f"{os.fspath(checkpoint)} cannot be read, and may be cut short: {error}") from None
        if not isinstance(content, Mapping):
            raise AssertionError(f"{os.fspath(checkpoint)} holds a {type(content).__name__}, and no parameters by name")
        checkpoint = content
    if not isinstance(checkpoint, Mapping):
        return {name: value for part in checkpoint for name, value in _entries(framework, part).items()}
    # A training script often stores the model and the optimizer side by side, each under a name.
    inner = [_entries(framework, value) for value in checkpoint.values() if isinstance(value, Mapping)]
    return {str(name): value for part in (*inner, checkpoint) for name, value in part.items()}


def _shape(value: Any) -> tuple[int, ...] | None:
    return tuple(value.shape) if hasattr(value, "shape") else None


def _is_equal(framework: Framework, own: Any, stored: Any) -> bool:
    """But for the rounding of a model that has a narrower dtype."""
    dtype, found, wanted = framework.calls.dtype_of(own), framework.array(own), framework.array(stored)
    number_format = FORMATS.get({"complex64": "float32", "complex128": "float64"}.get(dtype, dtype))
    if not number_format:
        return distance(wanted, found, dtype) == 0  # `allclose` would cast integers to floats
    # A loader may flush single subnormal values, and not a whole parameter.
    flushed = number_format.smallest_normal if found.any() else number_format.smallest_subnormal
    return np.allclose(found, wanted, 2 * number_format.roundoff, flushed, equal_nan=True)


def _about_names(missing: list[str], unused: list[str], stored: int) -> Iterator[str]:
    if not missing:
        return
    yield f"Not in the checkpoint, which has {stored} entries: {listed(missing)}."
    prefixes = Counter(_prefixes(missing, unused))
    if prefixes and (best := prefixes.most_common(1)[0])[1] >= len(missing) / 2:
        (old, new), count = best
        change = (
            f"Replace the prefix {old!r} with {new!r} in"
            if old and new
            else (f"Strip the prefix {old!r} from" if old else f"Add the prefix {new!r} to")
        )
        yield f"{change} the checkpoint's names, and {count} of them match."
        return
    near = ((name, difflib.get_close_matches(name, unused, 1, 0.7)) for name in missing[: 4 * SHOWN_NAMES])
    if pairs := [f"{name} ~ {close[0]}" for name, close in near if close]:
        yield f"Near misses, the model's name first: {listed(pairs)}. Rename them before loading."
    elif unused:
        yield f"It has these instead: {listed(unused)}. Is it of another model?"
    yield "Name those that are meant to be new in `ignore`."


def _prefixes(missing: list[str], unused: list[str]) -> Iterator[tuple[str, str]]:
    """Each change of a prefix that would turn an unused name into a missing one. At most two parts change."""

    def splits(name: str) -> list[tuple[str, str]]:
        parts = name.split(".")
        return [("".join(f"{p}." for p in parts[:n]), ".".join(parts[n:])) for n in range(min(3, len(parts)))]

    by_rest: dict[str, list[str]] = {}
    for prefix, rest in (split for name in unused for split in splits(name)):
        by_rest.setdefault(rest, []).append(prefix)
    for new, rest in (split for name in missing for split in splits(name)):
        # A last part alone, such as "weight", is in every layer's name.
        yield from ((old, new) for old in by_rest.get(rest, ()) if "." in rest or not (old and new))


def _about_shapes(clashes: Mapping[str, tuple[Any, Any]]) -> list[str]:
    told = (f"{name} is {stored} there and {own} in the model" for name, (stored, own) in clashes.items())
    advice = "Reshape the array, and keep it a parameter where the framework has those; or name it in `ignore`."
    return [f"Shapes clash: {listed(told)}. {advice}"] * bool(clashes)
