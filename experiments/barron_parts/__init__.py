"""The parts of experiments/barron.py. Each `run` yields named tables and figures."""
