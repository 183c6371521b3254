"""The commented config that `gequiv init` prints."""
