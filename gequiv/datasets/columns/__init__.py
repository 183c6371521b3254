"""From a table to arrays: the coding of columns, and the moves that a config declares on them."""
