"""How each op is called in PyTorch."""
