"""From a config to a run directory: the runs, their packing, their training and their results."""
