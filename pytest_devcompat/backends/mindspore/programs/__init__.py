"""The longer programs that run in MindSpore. `backends/program_text.py` copies them into the source text of a case."""
