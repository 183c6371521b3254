"""Bases of equivariant maps, and the Fourier bases in which they are block-diagonal."""
