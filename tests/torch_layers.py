"""Linear algebra, layers, detection and random ops in PyTorch, where their binding cannot serve as the second implementation."""

FUNCTIONS = {}
