"""The group average of any function."""
