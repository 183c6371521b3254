"""Dot-product attention between heads whose scores are invariant, and its masks."""
