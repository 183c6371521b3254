"""Sweeps and their results, from Python: a file for each verb, so that each loads only its own."""
