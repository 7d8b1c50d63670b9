"""The methods that solve: the polishes, the native engines, and the searches around them."""
