"""What each op means: its cases and its float64 reference. Knows no framework."""
