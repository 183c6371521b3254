"""Moves of entries whose gradients stay fast."""
