"""The ops of transformers in PyTorch, where their binding cannot serve as the second implementation."""

FUNCTIONS = {}
