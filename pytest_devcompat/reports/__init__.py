"""Renders a matrix for people and for other programs. What a framework or a user wrote stays text in each."""
