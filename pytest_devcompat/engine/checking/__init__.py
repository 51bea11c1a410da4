"""Judges what a worker returns against the reference."""
