"""The one model that every test of a symmetry fits to the data. It has no symmetry itself."""
