"""A run as a user sees it: options go in, and a report folder comes out. The engine does the probing in between."""
