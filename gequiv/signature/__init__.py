"""What tells one model from another, and the one comparison of two."""
