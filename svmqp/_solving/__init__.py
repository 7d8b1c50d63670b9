"""Choosing a route, following it, and the solution that comes back."""
