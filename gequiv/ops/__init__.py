"""Pure JAX kernels. Each operation has a reference, faster routes, and a table of them."""
