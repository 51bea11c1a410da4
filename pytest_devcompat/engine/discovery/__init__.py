"""Finds the frameworks and cards that a run can use, or says why there are none."""
