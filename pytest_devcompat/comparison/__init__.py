"""Compares targets: with a baseline, with the release before, and with their peers."""
