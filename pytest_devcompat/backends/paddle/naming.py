"""The short names by which bindings call Paddle."""

MODULES = {"paddle": "paddle", "F": "paddle.nn.functional", "nn": "paddle.nn", "x": "paddle.Tensor"}
