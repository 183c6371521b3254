"""One training loop, for a single model and for packs of a sweep's runs."""
