"""How each op is called in MindSpore."""
