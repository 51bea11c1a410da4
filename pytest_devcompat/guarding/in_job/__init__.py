"""The code that runs inside the job's Python processes, which may be Python 3.7. This folder is on their PYTHONPATH."""
