"""What a check saw in a compiled program."""

from collections.abc import Callable

from compilation.chips import Compiled

MAX_SECONDS = 60


class Findings:
    def __init__(self, program: Compiled) -> None:
        self.figures: list[str] = []
        self.failed = False
        self.require(program.seconds <= MAX_SECONDS, f"{program.seconds:.1f} s")

    def note(self, figure: str) -> None:
        self.figures.append(figure)

    def require(self, holds: bool, figure: str) -> None:
        self.note(figure if holds else f"MISSED: {figure}")
        self.failed |= not holds

    def require_none_repeated(self, scatters: list[str]) -> None:
        self.require(not scatters, f"repeated scatters: {', '.join(scatters) or 'none'}")


Check = tuple[str, Callable[[], Findings]]
"""A name, and the work."""
