"""Recognise the sets, lattices and mirrors that a faster implementation can use."""
