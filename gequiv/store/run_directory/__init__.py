"""The files of a run directory, but for its checkpoints."""
