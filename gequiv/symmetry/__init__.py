"""The check of a declared symmetry against data."""
