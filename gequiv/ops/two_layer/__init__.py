"""sigma(x @ W + b) @ A: the averaged net, and any LEN with one hidden layer."""
