"""The native engine for explicit features."""
