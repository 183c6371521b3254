"""The ways to tie a small net's weights, and the least squares that fit them."""
