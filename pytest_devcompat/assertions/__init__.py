"""Assertions for a model repo's own tests. Each finds the framework from the model, and uses its current device."""

from pytest_devcompat.assertions.checkpoints import assert_checkpoint_loaded
from pytest_devcompat.assertions.devices import assert_matches_cpu
from pytest_devcompat.assertions.exports import assert_export_matches
from pytest_devcompat.assertions.labels import assert_labels_fit
from pytest_devcompat.assertions.resuming import assert_resumes

__all__ = [
    "assert_checkpoint_loaded",
    "assert_export_matches",
    "assert_labels_fit",
    "assert_matches_cpu",
    "assert_resumes",
]
