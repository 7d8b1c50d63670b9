"""The native engine for any kernel."""
