"""What runs beside the framework. Needs only Python 3.7, NumPy and the framework, and is never installed there."""
