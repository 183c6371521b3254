"""What `fit` takes as data: trees of arrays in memory, mapped files, and random-access sources."""
