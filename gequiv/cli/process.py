"""Settings of the whole process, which a command may change and the library never does."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from gequiv.cli.status import BAD_INPUT, FAILED, STOPPED
from gequiv.errors import InputError
from gequiv.train.runtime import background

PARTING_SECONDS = 20
CACHE_BYTES = 2**29
"""Some thousands of programs. Under a limit, JAX looks at every entry whenever it writes one."""
HOST_VARIABLES = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")


def configure_output(encoding: str | None = None, errors: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors=errors, line_buffering=True)


def hide_late_storage_errors() -> None:
    """After a save or load fails, each of its unfinished tasks finds Orbax's event loop closed.

    They may do so at any time up to the exit, so this is never undone.
    """
    if getattr(sys.unraisablehook, "func", None) is not _report_unless_late:
        sys.unraisablehook = partial(_report_unless_late, sys.unraisablehook)


def _report_unless_late(report: Callable, dropped: "sys.UnraisableHookArgs") -> None:
    if dropped.object is not None or str(dropped.exc_value) != "Event loop is closed":
        report(dropped)


@contextmanager
def exiting_promptly() -> Iterator[None]:
    """Let no exit wait for a step or a compilation that a signal has abandoned."""
    try:
        yield
    except SystemExit as ending:
        if background.is_busy() and isinstance(ending.code, int):
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):  # a full disk, or a closed stream
                    stream.flush()
            os._exit(ending.code)
        raise


def use_compilation_cache() -> None:
    import jax

    is_named = "JAX_COMPILATION_CACHE_DIR" in os.environ
    if jax.process_count() > 1 and (not is_named or jax.default_backend() == "cpu"):
        # Only the first process writes to it, and a home directory may be one host's own. GPUs
        # share out their autotuning, so those that miss would wait for ever on the one that hit.
        # On CPUs under jax 0.12, a resumed job hangs even if the directory is shared.
        jax.config.update("jax_enable_compilation_cache", False)
        return
    # A full disk would warn for each program, and leave cut entries that warn in every later run.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")
    if not is_named:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        directory = Path(home) / "gequiv" / "jax"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            _date_entries(directory)
        except OSError:
            return  # it is only a cache
        jax.config.update("jax_compilation_cache_dir", str(directory))
        if "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ:
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _date_entries(cache: Path) -> None:
    """Give each entry that has no access time an empty one, which JAX takes for the oldest.

    Entries lack it if they were written with no limit, or cut short. Under a limit, one such entry
    makes every write fail in jax 0.10.
    """
    names = {file.name for file in cache.iterdir()}
    times = {name.removesuffix("cache") + "atime" for name in names if name.endswith("-cache")}
    for name in times - names:
        (cache / name).touch()


@contextmanager
def among_hosts() -> Iterator[None]:
    """Be one process of a job. One that fails alone must not wait for ever on the others.

    Nor may one stop alone, so a signal is held until the sweep's hosts vote on it.
    """
    from gequiv.train.runtime.signals import held_signals

    with held_signals():
        _join_hosts()
        try:
            yield
        except Exception as error:
            status = BAD_INPUT if isinstance(error, InputError) else FAILED
            watchdog = threading.Timer(PARTING_SECONDS, os._exit, [status])
            watchdog.daemon = True
            watchdog.start()
            raise


def bound_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """The GPUs that Slurm shows to this task alone, or None where JAX's own choice is right.

    JAX gives a node's n-th task the GPU numbered n. But a task numbers the GPUs that it sees from
    0, and under `--gpus-per-task` it sees only its own.
    """
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    if not visible or "SLURM_LOCALID" not in environment or environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    count = len(visible.split(","))
    per_task = environment.get("SLURM_GPUS_PER_TASK", "").split(":")[-1]  # "2", or "h100:2"
    return list(range(count)) if count == 1 or per_task == str(count) else None


def _join_hosts() -> None:
    """Join a job of several processes: as `HOST_VARIABLES` say, or else as the cluster does."""
    import jax

    # That service would put a handler of its own in the place of Python's, and swallow SIGTERM.
    jax.config.update("jax_enable_preemption_service", False)
    address, count, number = (os.environ.get(name, "") for name in HOST_VARIABLES)
    try:
        if not count and not number:
            jax.distributed.initialize(local_device_ids=bound_gpus(os.environ))
            return
        is_local = address.startswith(("127.", "localhost:"))
        jax.distributed.initialize(
            coordinator_address=address,
            num_processes=int(count),
            process_id=int(number),
            coordinator_bind_address=address if is_local else None,
            cluster_detection_method="deactivate",
        )
    except ValueError as error:
        raise InputError(
            f"--distributed could not find the other hosts ({error}). Run it under Slurm or on a "
            f"TPU VM, or set {', '.join(HOST_VARIABLES)}."
        ) from None


@contextmanager
def stoppable() -> Iterator[None]:
    """Exit with status 75 on SIGTERM or Ctrl-C, also before training starts and after it ends."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with _insisting() if is_main else nullcontext():
            yield
    except KeyboardInterrupt as stop:
        print(f"{str(stop) or 'Stopped.'} The same command continues it.", file=sys.stderr)
        sys.exit(STOPPED)
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


@contextmanager
def _insisting() -> Iterator[None]:
    """Repeat a stop that Python drops, as it does one that lands in JAX's collector callback."""
    report = sys.unraisablehook
    repeats: list[threading.Timer] = []

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            report(dropped)
            return
        repeats.append(threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM]))
        repeats[-1].start()

    sys.unraisablehook = on_dropped
    try:
        yield
    finally:
        for repeat in repeats:
            repeat.cancel()
        sys.unraisablehook = report
