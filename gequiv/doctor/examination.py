"""Run every check. One that breaks is a finding, and the rest go on."""

from collections.abc import Iterator

from gequiv.doctor import implementations, inventory, resuming, speed
from gequiv.doctor.findings import Finding


def examine() -> Iterator[Finding]:
    # Resuming takes processes of its own, so it comes first: a device may admit only one.
    for part in (resuming, inventory, implementations, speed):
        for name, work in part.checks():
            try:
                yield Finding(name, *work())
            except Exception as error:
                yield Finding(name, "FAILED", f"{type(error).__name__}: {str(error)[:300]}")
