"""A JAX function of rows as an ONNX model. `gequiv.export` is the public way in."""
