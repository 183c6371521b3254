"""The common groups and their actions. Their generators are a stored format."""
