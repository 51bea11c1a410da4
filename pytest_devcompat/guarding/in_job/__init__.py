"""What runs inside the job's Python processes, which may be 3.7. The folder is put on their PYTHONPATH."""
