"""`python -m pytest_devcompat` is the `devcompat` command."""

import sys

from pytest_devcompat.cli import main

if __name__ == "__main__":
    sys.exit(main())
