"""autograd's version and devices."""

import contextlib
import importlib.metadata


def describe():
    return {"version": importlib.metadata.version("autograd"), "toolkit": {}, "flags": {}}


def accelerators():
    return []


def why_absent(kind):
    return "autograd runs on the CPU alone"


def using(kind, index):
    return contextlib.nullcontext()
