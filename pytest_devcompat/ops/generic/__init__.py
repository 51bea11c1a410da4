"""Variants that every op gets without asking: large sizes, views, call forms, autograd set-ups and extreme values.

Each is a `Transformation` of the op's own cases. `variants.py` lists them, and enrols the ops.
"""
