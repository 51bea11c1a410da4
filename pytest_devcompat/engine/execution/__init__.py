"""Starts, feeds, watches and ends the processes in which frameworks run."""
