"""The exit statuses, besides 0."""

FAILED, BAD_INPUT, STOPPED = 1, 2, 75
