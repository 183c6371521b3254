"""Benchmarks. Each checks that its sides agree, then times them in turn and prints ratios."""
