"""Walks from the hardware to a right answer, and stops at the first broken link."""
