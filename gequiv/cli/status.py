"""The exit statuses, besides 0."""

FAILED = 1
BAD_INPUT = 2
STOPPED = 75
"""Early, with a checkpoint."""
