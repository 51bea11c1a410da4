"""Elementwise ops, views, indexing and statistics in PyTorch, where their binding cannot serve as the second implementation."""

FUNCTIONS = {}
