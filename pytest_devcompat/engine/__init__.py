"""Runs cases in workers, judges them and works out each finding. Knows no pytest."""
