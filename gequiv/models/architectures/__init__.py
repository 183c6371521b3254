"""What a sweep knows of a model: the interface, and the kinds behind it."""
