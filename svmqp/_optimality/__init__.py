"""Optimality without any solver: the standard form, the certificate, the polish and the witness."""
