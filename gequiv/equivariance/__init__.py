"""Measure how far a function is from equivariant, and find the layer at which a model breaks."""
