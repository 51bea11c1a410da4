"""Runs a user's job so that it reads the real files, but its writes are thrown away.

`view.py` chooses the best of these guards that the machine allows:

1. `overlay.py` puts an overlay file system over every file. It needs a mount namespace.
2. `copying.py` copies the working folder, and `landlock.py` forbids writes anywhere else.
3. Without Landlock, as on Windows, there is only the copy.

With a copy, `in_job/` also redirects what the job's Python processes write outside the copy.
"""
