"""The layers' arithmetic in pure JAX, with a table of implementations where there are several.

Each JAX primitive that is defined here needs a rule in `interop/onnx`.
"""
