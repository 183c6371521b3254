"""How much main memory this process can still take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from gequiv.errors import InputError, LimitError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller. Version 2 names none."""
_HELD = "active_anon", "inactive_anon", "unevictable"
"""What the system cannot drop, shared memory included. A group's usage also counts cached files."""
_EXHAUSTED = re.compile(
    "RESOURCE_EXHAUSTED|Out of memory|bad_alloc|can't start new thread|failed to map segment"
)


def available_bytes() -> int:
    """The least that the machine, a container or cluster job, and `ulimit` have left.

    `ulimit -v` also counts the gigabytes of address space that threads reserve and never use, which
    `MALLOC_ARENA_MAX=2` reduces.
    """
    process = psutil.Process()
    used = process.memory_info()
    left = [psutil.virtual_memory().available, *_left_in_cgroups(used.rss)]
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


def _left_in_cgroups(resident_bytes: int) -> Iterator[int]:
    """Under each limit of the process's control group and those above it, in version 1 or 2."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _LIMIT_FILES:
            continue
        cgroup = Path(name.lstrip("/"))
        for level in (cgroup, *cgroup.parents):
            limit = _CGROUPS / controller / level / _LIMIT_FILES[controller]
            if limit.exists() and (cap := limit.read_text().strip()).isdecimal():
                yield int(cap) - (_held_in(limit.parent) or resident_bytes)


def _held_in(cgroup: Path) -> int:
    """By all its tasks, or 0 if it does not say. In version 1, only totals count its children."""
    statistics = cgroup / "memory.stat"
    if not statistics.exists():
        return 0
    counts = dict(line.split() for line in statistics.read_text().splitlines())
    return sum(int(counts.get(f"total_{key}", counts.get(key, 0))) for key in _HELD)
