"""The longer programs that run in Paddle. `backends/program_text.py` copies them into the source text of a case."""
