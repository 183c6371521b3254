"""The command line: arguments in, text and an exit status out."""

import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from gequiv.cli import process
from gequiv.cli.status import BAD_INPUT, FAILED
from gequiv.errors import InputError, StorageError
from gequiv.memory import within_memory
from gequiv.store.files import is_disk_full


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status.

    Without `arguments`, it is the process's own command, and may end the process outright.
    """
    from gequiv.cli.commands import app

    process.configure_output(errors="backslashreplace")  # for names that its encoding lacks
    process.hide_late_storage_errors()
    exiting = process.exiting_promptly() if arguments is None else nullcontext()
    with exiting, warnings.catch_warnings():
        warnings.showwarning = _show_warning
        logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs the errors that it raises
        try:
            with within_memory():
                app(arguments, prog_name="gequiv")
        except InputError as error:
            _fail(error, BAD_INPUT)
        except StorageError as error:
            _fail(error, FAILED)
        except OSError as error:
            if not is_disk_full(error):
                raise
            with suppress(OSError):
                sys.stdout.close()  # or Python tries its buffer again at exit
            _fail("Could not write the output: the disk is full. Free some space.", FAILED)


def _fail(error: Exception | str, status: int) -> None:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(status)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
