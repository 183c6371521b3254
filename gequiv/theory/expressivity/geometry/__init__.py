"""A net's neurons as points and hyperplanes that a group moves, compared at a tolerance."""
