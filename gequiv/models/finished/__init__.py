"""A finished run: read from its directory, and made into a predictor or an export."""
