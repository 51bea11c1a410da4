"""Runs a command with the emulated device loaded: `python tests/emulated_npu FAULTS COMMAND...`."""

import os
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from emulated_npu import environment  # noqa: E402

os.execvpe(sys.argv[2], sys.argv[2:], environment(sys.argv[1]))
