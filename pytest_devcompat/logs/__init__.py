"""Finds the first real error in a log: bytes -> suspicious lines -> events -> findings."""
