"""Draws cases as `ops/draw.py` does, and for the ops of extensions too. Give `--extension=FILE` once for each."""

from __future__ import annotations

import argparse
import sys

from pytest_devcompat import extension
from pytest_devcompat.errors import SetupError
from pytest_devcompat.ops import draw


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--extension", action="append", default=[])
    arguments, other_arguments = parser.parse_known_args()
    try:
        for source in arguments.extension:
            extension.load(source)
        draw.main(other_arguments)
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
