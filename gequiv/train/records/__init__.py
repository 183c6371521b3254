"""The losses that a run records, and the callbacks that hear of them."""
