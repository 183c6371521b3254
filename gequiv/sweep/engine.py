"""Train the packs that a run directory still lacks."""

import importlib
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import jax

from gequiv.errors import Interrupted
from gequiv.ops.platform import home_device
from gequiv.sweep.costs import Hardware
from gequiv.sweep.directory import claim
from gequiv.sweep.manifest import Manifest
from gequiv.sweep.metrics import Evaluator
from gequiv.sweep.outcomes import Outcome, outcomes_in
from gequiv.sweep.packs import PackWork, Shape
from gequiv.sweep.plan import Pack, pack_bytes, pack_seconds
from gequiv.sweep.starts import Loader, Starts
from gequiv.sweep.study import Study
from gequiv.sweep.tables import write_tables
from gequiv.train import hosts
from gequiv.train.checkpoints import Checkpoints
from gequiv.train.progress import progress_bar
from gequiv.train.signals import stop_requests

_DRAWING_MODULES = ("matplotlib.backends.backend_pdf", "matplotlib.figure")


def train(
    study: Study, directory: Path, load: Loader, report: Callable | None, progress: bool
) -> None:
    """Finish the study. The first process then calls `report`, while it holds the directory."""
    starts = Starts(study, directory, load)
    with ExitStack() as held:
        manifest = claim(directory, study, held)
        starts.save()
        for note in study.dataset.notes + study.notes:
            warnings.warn(note, stacklevel=3)
        with stop_requests() as stop:
            _Engine(study, directory, manifest, starts, stop).run(progress, bool(report))
        if report and hosts.is_primary():
            report(directory)
        hosts.gather(0)


class _Engine:
    def __init__(
        self,
        study: Study,
        directory: Path,
        manifest: Manifest,
        starts: Starts,
        stop: threading.Event,
    ) -> None:
        self._study, self._directory, self._manifest = study, directory, manifest
        self._starts, self._stop = starts, stop
        self._hardware, self._evaluator = Hardware.here(), Evaluator(study.dataset)
        self._lock, self._home = threading.Lock(), home_device()
        self._outcomes: dict[str, Outcome] = {}
        self._checkpoints = {
            pack.name: Checkpoints(directory / "checkpoints" / pack.name) for pack in manifest.packs
        }
        self._packs = []
        for pack in manifest.packs:
            saved = self._checkpoints[pack.name].latest()
            if found := outcomes_in(saved[1] if saved else {}):
                self._outcomes |= found
            else:
                self._packs.append(pack)
        self._costs = {p.name: pack_seconds(study, p, self._hardware) for p in self._packs}
        self._shares = dict.fromkeys(self._costs, 0.0)
        self._shapes = {pack.name: Shape.of(study, pack) for pack in self._packs}
        self._programs = {shape: shape.program(study) for shape in set(self._shapes.values())}
        self._tables_due = 0.0

    def run(self, progress: bool, will_draw: bool) -> None:
        self._imports = ["orbax.checkpoint", *(_DRAWING_MODULES if will_draw else ())]
        self._write_tables()
        if not self._packs:
            return
        packs, hardware = self._in_order(), self._hardware
        largest = max(pack_bytes(self._study, pack, hardware) for pack in packs)
        workers = max(1, min(hardware.workers, hardware.host_memory // (2 * largest)))
        label = f"Training {sum(len(pack.runs) for pack in packs):,} run(s)"
        with (
            progress_bar(label, progress and hosts.is_primary()) as self._show,
            ThreadPoolExecutor(1) as self._background,
            ThreadPoolExecutor(workers) as pool,
        ):
            following = [*packs[1:], None] if workers == 1 else [None] * len(packs)
            tasks = [
                pool.submit(self._attempt, *pair) for pair in zip(packs, following, strict=True)
            ]
            errors = [error for task in tasks if (error := task.exception())]
        if real := [error for error in errors if not isinstance(error, Interrupted)]:
            with suppress(OSError):
                self._write_tables()
            raise real[0]
        self._write_tables()
        if errors:
            raise Interrupted(f"Stopped, with everything saved in {self._directory}.")

    def _in_order(self) -> list[Pack]:
        """With several workers, one pack of each program comes first, so they compile together."""
        if self._hardware.workers == 1:
            return self._packs
        packs = sorted(self._packs, key=lambda pack: -self._costs[pack.name])
        firsts = {self._shapes[pack.name]: pack.name for pack in reversed(packs)}
        return sorted(packs, key=lambda pack: firsts[self._shapes[pack.name]] != pack.name)

    @contextmanager
    def _context(self, pack: Pack) -> Iterator[None]:
        """Threads inherit none of JAX's settings."""
        is_wide = self._shapes[pack.name].run.dtype == "float64"
        with jax.enable_x64(is_wide), jax.default_device(self._home):
            yield

    def _work(self, pack: Pack) -> PackWork:
        shape = self._shapes[pack.name]
        return PackWork(self._study, pack, shape, self._programs[shape], self._starts)

    def _attempt(self, pack: Pack, following: Pack | None) -> None:
        try:
            if hosts.gather(self._stop.is_set()).any():
                raise Interrupted
            if following and self._shapes[following.name] != self._shapes[pack.name]:
                self._background.submit(self._compile, following)
            with self._context(pack):
                self._train(pack)
        except BaseException:
            self._stop.set()  # the other workers save, and stop too
            raise

    def _compile(self, pack: Pack) -> None:
        """An error here is met again, and reported, when the pack's turn comes."""
        with self._context(pack):
            self._work(pack).compile()

    def _train(self, pack: Pack) -> None:
        def on_progress(share: float) -> None:
            with self._lock:  # Python is idle while the devices work, so slow imports go here
                while self._imports:
                    self._background.submit(importlib.import_module, self._imports.pop(0))
            self._shares[pack.name] = share * self._costs[pack.name]
            self._show(sum(self._shares.values()) / sum(self._costs.values()))

        def on_shrink(lanes: int) -> None:
            with self._lock:
                for other in self._packs:
                    if self._shapes[other.name] == self._shapes[pack.name]:
                        other.lanes = min(other.lanes, lanes)
                if hosts.is_primary():
                    self._manifest.write(self._directory)

        work, checkpoints = self._work(pack), self._checkpoints[pack.name]
        states = work.train(checkpoints, self._stop, on_progress=on_progress, on_shrink=on_shrink)
        found = work.finish(states, checkpoints, self._evaluator, self._stop)
        with self._lock:
            self._outcomes |= found
            if time.monotonic() >= self._tables_due:
                self._write_tables()

    def _write_tables(self) -> None:
        if hosts.is_primary():
            began = time.monotonic()
            write_tables(self._directory, self._study, self._outcomes)
            self._tables_due = began + 30 * (time.monotonic() - began)  # a few per cent of the time
