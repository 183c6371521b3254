"""Train the packs that a run directory still lacks."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial

import jax

from gequiv import hosts
from gequiv.device.platform import home_device
from gequiv.errors import Interrupted
from gequiv.store.checkpoints.orbax_io import import_orbax
from gequiv.store.checkpoints.outcomes import Outcome
from gequiv.store.checkpoints.state import TrainState, state_arrays
from gequiv.store.run_directory.manifest import Manifest, Pack
from gequiv.store.writers import Writer
from gequiv.sweep.execution.metrics import Evaluator
from gequiv.sweep.execution.outcomes import finish_pack
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.run_directory import SavedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.execution.tables import write_tables
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.memory import require_room
from gequiv.sweep.planning.packs import pack_bytes, pack_seconds, solver_cost
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.records import history
from gequiv.train.records.events import Callback, Label, Watcher
from gequiv.train.runtime.blas import blas_threads
from gequiv.train.runtime.driver import Driver
from gequiv.train.runtime.progress import progress_bar

MAX_PREPARED = 8
"""Where packs train one at a time: how many are built and compiled before their turn."""


class Engine:
    """Trains packs on a pool of threads, and keeps the tables up to date.

    It needs the directory to be claimed. Each pack's outcomes go into `saved`.
    """

    def __init__(
        self,
        sweep: Sweep,
        writer: Writer,
        manifest: Manifest,
        saved: Mapping[str, SavedPack],
        starts: StartingWeights,
        callbacks: Sequence[Callback],
        stop: threading.Event,
    ) -> None:
        self._sweep, self._writer, self._manifest = sweep, writer, manifest
        self._starts, self._callbacks, self._stop = starts, callbacks, stop
        self._hardware = Hardware.here()
        self._home = home_device()
        self._evaluator = cache(partial(Evaluator, sweep))
        self._lock = threading.Lock()
        self._saved = saved
        self._packs = [pack for pack in manifest.packs if not saved[pack.name].outcomes]
        self._costs = {pack.name: pack_seconds(sweep, pack, self._hardware) for pack in self._packs}
        self._shares = dict.fromkeys(self._costs, 0.0)
        self._specs = {pack.name: ProgramSpec.of(sweep, pack) for pack in self._packs}
        self._programs = {spec: spec.program(sweep) for spec in dict.fromkeys(self._specs.values())}
        self._labels: dict[str, list[Label]] = defaultdict(list)
        for run, trials in sweep.candidates.items():
            for trial in trials:
                tried = float(trial.penalty) if run.penalty == "auto" else None
                self._labels[trial.id].append((run.id, tried))
        self._tables_due = 0.0
        self._recorder = ThreadPoolExecutor(1)
        self._records: list[Future[None]] = []

    def run(self, progress: bool, imports: Sequence[Callable[[], object]] = ()) -> None:
        """A worker with no pack left calls the `imports`. Their errors wait for their first use."""
        with hosts.together():
            self._write_tables()
        if not self._packs:
            return
        packs = self._in_order()
        hardware, trials = self._hardware, self._sweep.trials
        require_room(self._sweep, (trials[name] for pack in packs for name in pack.runs), hardware)
        largest = max(pack_bytes(self._sweep, pack, hardware) for pack in packs)
        affordable = hardware.host_memory // (3 * largest)
        take_turns = min(hardware.workers, affordable) <= 1
        workers = max(1, min(MAX_PREPARED if take_turns else hardware.workers, affordable))
        label = f"Training {sum(len(pack.runs) for pack in packs):,} run(s)"
        with (
            # Finished packs count too, so that a resumed sweep rounds as an unbroken one does.
            blas_threads(solver_cost(self._sweep, pack) for pack in self._manifest.packs),
            progress_bar(label, progress and hosts.is_primary()) as show,
            self._recorder,
            ThreadPoolExecutor(workers) as pool,
        ):
            turns = [threading.Event() for _ in packs]
            tasks = [
                pool.submit(self._attempt, pack, earlier if take_turns else None, turn, show)
                for pack, earlier, turn in zip(packs, [None, *turns], turns, strict=False)
            ]
            pool.submit(self._import_ahead, [import_orbax, *imports])
            while wait(tasks, timeout=0.1).not_done:
                pass  # a signal that another thread receives is handled only when this one wakes
        errors = [error for task in tasks if (error := task.exception())]
        if real := [error for error in errors if not isinstance(error, Interrupted)]:
            with suppress(OSError):
                self._write_tables()
            raise real[0]
        with hosts.together():
            for record in self._records:
                record.result()
            self._write_tables()
        if errors:
            raise Interrupted(f"Stopped, with everything saved in {self._writer.directory}.")

    def _import_ahead(self, imports: Sequence[Callable[[], object]]) -> None:
        for load in imports:
            if not self._stop.is_set():
                load()

    def _in_order(self) -> list[Pack]:
        """With several workers, one pack of each program comes first, so they compile together."""
        if self._hardware.workers == 1:
            return self._packs
        packs = sorted(self._packs, key=lambda pack: -self._costs[pack.name])
        firsts = {self._specs[pack.name]: pack.name for pack in reversed(packs)}
        return sorted(packs, key=lambda pack: firsts[self._specs[pack.name]] != pack.name)

    def _attempt(
        self,
        pack: Pack,
        earlier: threading.Event | None,
        turn: threading.Event,
        show: Callable[[float], None],
    ) -> None:
        """Train a pack once an `earlier` one's turn is over. Meanwhile, prepare and compile it."""
        spec = self._specs[pack.name]
        try:
            # Threads inherit none of JAX's settings.
            with jax.enable_x64(spec.run.dtype == "float64"), jax.default_device(self._home):
                prepared = PreparedPack(self._sweep, pack, spec, self._programs[spec], self._starts)
                if earlier and not self._stop.is_set():
                    # An error is met again, and reported, when the pack's turn comes.
                    with suppress(Exception, Interrupted):
                        prepared.compile()
                if earlier:
                    earlier.wait()
                if hosts.on_any(self._stop.is_set()):
                    raise Interrupted
                states = self._driver(pack, prepared, show).run()
                if self._hardware.hosts == 1:  # several must take their joint steps in one order
                    turn.set()
                self._finish(pack, prepared, states)
        except BaseException:
            self._stop.set()  # the other workers save, and stop too
            self._record(pack, {})
            raise
        finally:
            turn.set()

    def _driver(self, pack: Pack, prepared: PreparedPack, show: Callable[[float], None]) -> Driver:
        def on_progress(share: float) -> None:
            self._shares[pack.name] = share * self._costs[pack.name]
            show(sum(self._shares.values()) / sum(self._costs.values()))

        def on_shrink(lanes: int) -> None:
            with self._lock:
                for other in self._packs:
                    if self._specs[other.name] == self._specs[pack.name]:
                        other.lanes = min(other.lanes, lanes)
                if hosts.is_primary():
                    self._writer.require_newest()
                    self._manifest.write(self._writer.directory)

        checkpoints = self._saved[pack.name].checkpoints
        first_state = prepared.resumed_state(checkpoints)
        return Driver(
            prepared.program,
            prepared.jobs,
            first_state,
            lanes=pack.lanes,
            save=lambda state: checkpoints.start_save(state_arrays(state), {"runs": pack.runs}),
            checkpoint_every=self._sweep.config.train.checkpoint_every,
            stop=self._stop,
            watcher=self._watcher(pack, prepared, first_state) if self._callbacks else None,
            on_progress=on_progress,
            on_shrink=on_shrink,
        )

    def _watcher(self, pack: Pack, prepared: PreparedPack, state: TrainState) -> Watcher:
        """It tells the callbacks of the records that come after `state`."""
        labels = [self._labels.get(name, [(name, None)]) for name in pack.runs]
        columns = history.columns(prepared.program.trainer.problem, prepared.jobs.validation)
        watcher = Watcher(self._callbacks, labels, columns, prepared.module)
        watcher.skip(state)
        return watcher

    def _finish(self, pack: Pack, prepared: PreparedPack, states: TrainState) -> None:
        saved = self._saved[pack.name]
        outcomes = finish_pack(prepared, states, saved.checkpoints, self._evaluator, self._stop)
        self._record(pack, outcomes)

    def _record(self, pack: Pack, outcomes: dict[str, Outcome]) -> None:
        """Put these in the tables once the pack's checkpoints are saved. Training goes on."""

        def record() -> None:
            try:
                self._saved[pack.name].checkpoints.wait()
                self._saved[pack.name].outcomes.update(outcomes)
                if outcomes and time.monotonic() >= self._tables_due:
                    self._write_tables()
            except BaseException:
                self._stop.set()
                raise

        self._records.append(self._recorder.submit(record))

    def _write_tables(self) -> None:
        if hosts.is_primary():
            began = time.monotonic()
            packs = self._saved.values()
            outcomes = {run: outcome for pack in packs for run, outcome in pack.outcomes.items()}
            self._writer.require_newest()
            write_tables(self._writer.directory, self._sweep, outcomes, self._manifest)
            self._tables_due = began + 30 * (time.monotonic() - began)  # a few per cent of the time
