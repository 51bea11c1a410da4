"""How each op is called in Paddle."""
