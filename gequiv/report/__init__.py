"""Tables, fits, figures and the HTML page, from a run directory's files alone."""

from gequiv.report.page import write_report
from gequiv.report.slopes import fit_slope
from gequiv.report.summary import summarize
from gequiv.store.results import best_run, read_results

__all__ = ["best_run", "fit_slope", "read_results", "summarize", "write_report"]
