"""Support vector machines written as mathematics, solved exactly, and proved optimal."""
