"""Learning guarantees for group-invariant Barron functions: constants, estimators and bounds."""
