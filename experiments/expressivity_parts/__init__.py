"""The parts of experiments/expressivity.py. Each `run(quick)` returns a table and a figure."""
