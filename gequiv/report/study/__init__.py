"""A run directory, reduced to one error for each kind, width, sample size and seed."""

from gequiv.report.study.runs import Study

__all__ = ["Study"]
