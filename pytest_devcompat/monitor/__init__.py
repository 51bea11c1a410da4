"""Runs a user's job, in any framework, and watches it from outside: `devcompat soak` and `devcompat batch`."""
