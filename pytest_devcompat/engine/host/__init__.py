"""A host process computes references, drives the workers of one device and judges their results, one job at a time."""
