"""A progress bar on standard error; in a log file, a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30


@contextmanager
def progress_bar(label: str, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done, from 0 to 1."""
    # Only training needs Rich, which a finished sweep thus never loads.
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if enabled and (console.is_terminal or console.is_jupyter):
        with Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console) as bar:
            task = bar.add_task(label, total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    began = logged = time.monotonic()

    def log(share: float) -> None:
        nonlocal logged
        if enabled and time.monotonic() - logged >= LOG_SECONDS:
            logged = time.monotonic()
            print(f"{label}: {share:.0%} after {logged - began:.0f} s", file=sys.stderr, flush=True)

    yield log
