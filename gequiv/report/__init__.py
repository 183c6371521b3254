"""Tables, fits, figures and the HTML page, from a run directory's files alone."""

from gequiv.report.page import write_report
from gequiv.report.summary import summarize

__all__ = ["summarize", "write_report"]
