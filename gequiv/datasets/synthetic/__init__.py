"""Known functions as sources of data."""
