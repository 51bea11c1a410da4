"""The ops, with a module for each family."""
