"""From a table to the signed permutations that it obeys."""
