"""The short names by which bindings call PyTorch."""

MODULES = {"torch": "torch", "F": "torch.nn.functional", "nn": "torch.nn", "x": "torch.Tensor"}


def in_layout(call: str, channels_last: bool) -> str:
    """`@` stands for the image. PyTorch takes channels last as a memory format, which moving the axis gives."""
    return f"{call.replace('@', 'x.movedim(-1, 1)')}.movedim(1, -1)" if channels_last else call.replace("@", "x")
