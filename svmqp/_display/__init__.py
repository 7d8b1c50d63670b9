"""LaTeX and tables, from plain values."""
