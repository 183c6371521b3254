"""The models that a config can name, what a sweep knows of them, and a finished run's model."""
