"""The layers' arithmetic in pure JAX, with a table of implementations where there are several."""
