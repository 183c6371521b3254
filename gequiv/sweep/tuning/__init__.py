"""`gequiv tune`: measure the ways in which a config could run here, and keep the fastest."""
