"""What can be learnt about the machine without a framework: its CPU, memory, cards, drivers and shared libraries."""
