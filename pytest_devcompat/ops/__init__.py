"""What each op means: its cases and its reference in float64. Nothing in this package knows a framework."""
