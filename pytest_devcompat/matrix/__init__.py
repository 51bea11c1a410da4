"""The support matrix: its records, its files and how it is read. Knows no framework and no pytest."""
