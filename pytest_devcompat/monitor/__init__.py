"""Runs a command of the user's, in any framework, and watches it from outside."""
