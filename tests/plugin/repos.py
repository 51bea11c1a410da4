"""Runs pytest in somebody else's repo."""

import re
import textwrap

from runs import run_pytest


def run_repo(folder, *arguments, environment=None, **files):
    for name, source in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
    return run_pytest(folder, "-v", *arguments, environment=environment)


def outcomes(run):
    return dict(re.findall(r"(?m)^test_\w+\.py::test_(\S+) ([A-Z]+)", run.output))
