"""Draws cases as `ops/draw.py` does, for the ops of extensions too: `--extension=FILE`, as often as needed."""

from __future__ import annotations

import argparse
import sys

from pytest_devcompat import extension
from pytest_devcompat.errors import SetupError
from pytest_devcompat.ops import draw

if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--extension", action="append", default=[])
    own, sys.argv[1:] = parser.parse_known_args()
    try:
        for source in own.extension:
            extension.load(source)
        draw.main()
    except SetupError as error:
        sys.exit(str(error))
