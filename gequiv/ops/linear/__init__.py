"""Equivariant linear maps, from their free weights."""
