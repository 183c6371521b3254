"""The hardware: which device code will run on, what suits it, and how to compile and time."""
