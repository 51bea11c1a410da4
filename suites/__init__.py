"""The built-in probes. Each test stands for the cells that its marker names: one pytest test for each cell."""
