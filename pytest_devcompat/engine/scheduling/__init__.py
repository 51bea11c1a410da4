"""The controller's side of a run: which host process does what, and when a cell is final."""
