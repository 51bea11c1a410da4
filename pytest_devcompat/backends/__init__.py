"""One folder for each framework: its bindings, its known defects, and the code that runs beside it."""
