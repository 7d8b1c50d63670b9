"""Linear algebra that knows no kernel and no problem."""
