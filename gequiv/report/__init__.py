"""Tables, fits, figures and the HTML page, from a run directory's files alone.

`summarize` and `write_report` describe a directory that `gequiv.run_sweep` wrote, as text and as a
page. `read_results`, `best_run` and `fit_slope` serve an analysis of your own. None of them needs
the training data or the models' code.
"""

from gequiv.report.page.writing import write_report
from gequiv.report.slopes import fit_slope
from gequiv.report.summary import summarize
from gequiv.store.run_directory.results import best_run, read_results

__all__ = ["best_run", "fit_slope", "read_results", "summarize", "write_report"]
