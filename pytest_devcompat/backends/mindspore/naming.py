"""The short names by which bindings call MindSpore."""

MODULES = {"ms": "mindspore", "ops": "mindspore.ops", "nn": "mindspore.nn", "x": "mindspore.Tensor"}
