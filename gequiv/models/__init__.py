"""The table of model kinds, and a finished run as a predictor or an export."""
