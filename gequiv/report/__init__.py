"""Tables, fits, figures and the HTML page, from a run directory's files alone."""

from gequiv.report.page import write_report
from gequiv.report.results import best_run, read_results
from gequiv.report.slopes import fit_slope
from gequiv.report.summary import summarize

__all__ = ["best_run", "fit_slope", "read_results", "summarize", "write_report"]
