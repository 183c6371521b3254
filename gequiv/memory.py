"""How much main memory this process can still take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from gequiv.errors import InputError, LimitError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_EXHAUSTED = re.compile(
    "RESOURCE_EXHAUSTED|Out of memory|bad_alloc|can't start new thread|failed to map segment"
)


def available_bytes() -> int:
    """The least that the machine, a container or cluster job, and `ulimit` have left."""
    process = psutil.Process()
    used = process.memory_info()
    left = [psutil.virtual_memory().available, *(cap - used.rss for cap in _cgroup_caps())]
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(cap - taken)
    return max(0, min(left))


def require_bytes(size: int, what: str, advice: str) -> None:
    """Refuse `what` before it allocates `size` bytes that are not there."""
    if size > 2**24 and size > (free := available_bytes()):
        raise LimitError(
            f"{what} would need about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} "
            f"GiB are free. {advice}"
        )


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_EXHAUSTED.search(str(error)))


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn a failed allocation that no estimate foresaw, NumPy's or XLA's, into a `LimitError`."""
    try:
        yield
    except (MemoryError, RuntimeError, ValueError, ImportError) as error:
        if isinstance(error, InputError) or not is_out_of_memory(error):
            raise
        detail = str(error).partition("\n")[0][:200].rstrip(".") or "an allocation failed"
        raise LimitError(
            f"The memory ran out ({detail}). What was saved before is intact. Use fewer rows, a "
            "smaller net or a smaller batch_size, or allow the process more memory."
        ) from error


def _cgroup_caps() -> list[int]:
    """The limits of the process's control group and those above it, in version 1 or 2."""
    files = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(group.lstrip("/"))
            files += [_CGROUPS / controller / folder / name for folder in (own, *own.parents)]
    caps = [file.read_text().strip() for file in files if file.exists()]
    return [int(cap) for cap in caps if cap.isdecimal()]
