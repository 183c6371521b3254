"""From a config and its data to packs of runs. Nothing here writes a file."""
