"""Gives a user's job a view of the files whose writes are thrown away."""
