"""How each op is called in TensorFlow."""
