"""Measure how far a function is from equivariant, and find the layer at which a model breaks."""

from gequiv.equivariance.checks import assert_equivariant, equivariance_error, recorded_error
from gequiv.equivariance.gaps import MASKED
from gequiv.equivariance.measuring import PROBE_ROWS

__all__ = ["MASKED", "PROBE_ROWS", "assert_equivariant", "equivariance_error", "recorded_error"]
