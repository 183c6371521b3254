"""What a split must know of the rows, so that none leaks into the test."""
