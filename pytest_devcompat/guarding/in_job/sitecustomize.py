"""Python imports this at its start. It installs the guard, and then runs the `sitecustomize` that it hides."""

import importlib
import os
import sys

importlib.import_module("devcompat_guard").install()
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    sys.modules[__name__] = _ours
    if error.name != __name__:
        raise
