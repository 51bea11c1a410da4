"""The ops, with a module for each family.

Each op has two functions. Its builder takes `choices` and `fill`, and returns a `Call`. Its reference takes the
attributes of that call, named `attrs`, and the inputs, and computes the right result.

Stored cases and findings hold only choices and a seed. They keep their meaning only while a builder keeps the names and
options of its choices, and the order in which it fills its arrays.
"""
