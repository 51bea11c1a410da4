"""The machine suites: what goes wrong with memory, time, data and ranks, however right each op is."""
