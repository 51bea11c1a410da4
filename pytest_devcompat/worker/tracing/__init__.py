"""Runs a training script, and records what it asks of the framework."""
