"""Train the packs of a plan into a run directory."""
