"""What runs a solver on a problem: the loop, its compiled program, and the host that drives it."""
