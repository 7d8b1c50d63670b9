"""The one form that every problem is lowered to. Below it, nothing asks what kind of problem it was."""
