"""Python imports this when it starts. It installs the guard, and then runs the `sitecustomize` that this one hides."""

import importlib
import os
import sys


def _import_hidden_sitecustomize() -> None:
    this_folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != this_folder]
    this_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        # Python expects to find the module that it is importing in sys.modules afterwards.
        sys.modules[__name__] = this_module
        if error.name != __name__:
            raise


importlib.import_module("devcompat_guard").install()
_import_hidden_sitecustomize()
