"""Runs cases in workers, judges the results and works out each finding. It knows neither pytest nor a framework.

Start reading at `entry.py`. `docs/architecture.md` follows one cell through the files.
"""
