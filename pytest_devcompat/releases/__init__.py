"""Work across a framework's releases: their environments, the nightly run, bisection and publishing."""
