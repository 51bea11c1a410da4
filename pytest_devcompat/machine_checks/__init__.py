"""The checks of the machine suites: what can go wrong with memory, time, data and ranks even if every op is right.

A check is a function that takes a `CheckContext` and returns a `Result`. The files in `suites/` make pytest tests of
them. What a check runs beside the framework is in `worker/tasks/`.
"""
