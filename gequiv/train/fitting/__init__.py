"""`fit`: from a user's module and rows to a pack of runs, its checkpoints and its result."""
