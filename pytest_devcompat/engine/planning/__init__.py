"""From a selection to jobs: which probes a run has, their cases, and their order."""
