"""The command line: arguments in, text and an exit status out."""

import logging
import sys
import warnings
from collections.abc import Sequence

from gequiv.cli import process
from gequiv.cli.status import BAD_INPUT, FAILED
from gequiv.errors import InputError, StorageError
from gequiv.memory import within_memory


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    from gequiv.cli.commands import app

    process.configure_output(errors="backslashreplace")  # for names that its encoding lacks
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs the errors that it raises
        try:
            with within_memory():
                app(arguments, prog_name="gequiv")
        except InputError as error:
            _fail(error, BAD_INPUT)
        except StorageError as error:
            _fail(error, FAILED)


def _fail(error: Exception, status: int) -> None:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(status)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
