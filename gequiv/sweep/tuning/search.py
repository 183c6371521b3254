"""Choose a program's route, then its tile, then how many runs a device holds at a time."""

import time
from collections.abc import Generator, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gequiv.device.timing import milliseconds
from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree
from gequiv.memory import is_out_of_memory
from gequiv.store.manifest import Pack
from gequiv.store.tuning import Choice
from gequiv.sweep.execution.starts import Starts
from gequiv.sweep.execution.work import PackWork
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.trial import Candidate
from gequiv.train.solvers import solver_for

MIN_GAIN = 1.05
"""A smaller one could be noise, and the default stays."""
CALL_SECONDS, ROUNDS, REPEATS = 0.05, 3, 3
TILE_FACTORS = 1 / 4, 1 / 2, 2, 4
PACK_DIVISORS = 2, 4, 16, 64


class Measurement(NamedTuple):
    """One candidate for one program."""

    program: str
    """Its number and description."""
    setting: str
    """One of implementation, tile and runs_a_device."""
    value: str | int
    milliseconds: float | None
    """For a step of every run in the pack. None if the candidate was refused."""
    verdict: str


class TuningSearch:
    """Use it under `jax.enable_x64` if the pack's runs are in float64."""

    def __init__(
        self, sweep: Sweep, pack: Pack, hardware: Hardware, starts: Starts, label: str
    ) -> None:
        self._label = label
        self._sweep, self._pack, self._hardware = sweep, pack, hardware
        self._spec = spec = ProgramSpec.of(sweep, pack)
        self._work = PackWork(sweep, pack, spec, spec.program(sweep), starts)
        self.choice = Choice(device=hardware.kind)
        """The best so far."""
        self._best = self._trial(self.choice)
        self._steps = 0
        """How many each timed call takes. It is the same for every candidate."""

    def run(self) -> Iterator[Measurement]:
        lanes = yield from self._fitting()
        spec, rows = self._spec, self._spec.batch_size or self._spec.rows
        routes = self._sweep.architecture(spec.run).routes
        if routes and solver_for(spec.run.optimizer).is_tunable:
            # The reference would store every hidden value at once.
            others = tuple(name for name in routes if name != "reference")
            others = others if spec.run.implementation == "auto" else ()
            yield from self._stage("implementation", spec.implementation(self._sweep), others)
            tile = self._sweep.architecture(self._best.spec.routed).tile(rows)
            tiles = sorted({min(rows, max(8, int(tile * factor))) for factor in TILE_FACTORS})
            yield from self._stage("tile", tile, tuple(tiles))
        fewer = sorted({-(-lanes // divisor) for divisor in PACK_DIVISORS}, reverse=True)
        yield from self._stage("runs_a_device", lanes, tuple(fewer))

    def _fitting(self) -> Generator[Measurement, None, int]:
        """The planned runs a device, halved until they fit in its memory, as a sweep would do."""
        lanes = -(-self._pack.lanes // self._hardware.count)
        while lanes > 1 and not self._fits():
            yield Measurement(self._label, "runs_a_device", lanes, None, "out of memory")
            lanes = -(-lanes // 2)
            self.choice = self.choice.model_copy(update={"runs_a_device": lanes})
            self._best = self._trial(self.choice)
        return lanes

    def _fits(self) -> bool:
        try:
            self._best.trainer()(1)
        except Exception as error:  # any other fault is met again, and listed
            return not is_out_of_memory(error)
        return True

    def _stage(self, setting: str, default: str | int, values: tuple) -> Iterator[Measurement]:
        """Vary one setting of the best choice so far."""
        trials, refusals = self._candidates(setting, default, values)
        if not trials:
            raise InputError(
                f"No implementation of {self._spec} works on this device "
                f"({'; '.join(f'{name}: {why}' for name, why in refusals.items())}). "
                "`gequiv doctor` shows what works here."
            )
        # The candidates take turns, so that a busy moment does not count against one alone.
        rounds = [[self._step_milliseconds(t) for t in trials.values()] for _ in range(ROUNDS)]
        times = dict(zip(trials, map(min, zip(*rounds, strict=True)), strict=True))
        best = min(times, key=lambda value: times[value] / (MIN_GAIN if value == default else 1))
        if best != default:
            self.choice, self._best = self.choice.model_copy(update={setting: best}), trials[best]
        for value, taken in times.items():
            words = ["default"] * (value == default) + ["chosen"] * (value == best)
            yield Measurement(self._label, setting, value, taken, ", ".join(words))
        for value, why in refusals.items():
            yield Measurement(self._label, setting, value, None, why)

    def _candidates(
        self, setting: str, default: str | int, values: tuple
    ) -> tuple[dict[str | int, Candidate], dict[str | int, str]]:
        """Those that run and are right, each a different program; and why the others are out."""
        trials, refusals, texts = {}, {}, set()
        for value in dict.fromkeys((default, *values)):
            choice = self.choice.model_copy(update={setting: value})
            try:
                trial = self._best if value == default else self._trial(choice)
                if trial.text in texts:
                    continue
                texts.add(trial.text)
                is_new = setting == "implementation" or (setting == "tile" and value != default)
                if is_new and (fault := trial.fault(self._reference)):
                    refusals[value] = fault
                    continue
                trial.trainer()(1)
                trials[value] = trial
            except Exception as error:  # compilers fail in many ways, and each rules it out
                if value == default or not isinstance(error, InputError):  # else it does not apply
                    refusals[value] = f"{type(error).__name__}: {error}".splitlines()[0][:160]
        return trials, refusals

    def _trial(self, choice: Choice) -> Candidate:
        return Candidate(
            self._sweep, self._pack.with_choice(choice, self._hardware.count), self._work
        )

    @cached_property
    def _reference(self) -> PyTree:
        return self._best.reference()

    def _step_milliseconds(self, trial: Candidate) -> float:
        steps = self._steps = self._steps or self._enough_steps(trial)
        taken = milliseconds({"": partial(trial.trainer(), steps)}, REPEATS)[""]
        return taken * trial.turns / steps

    def _enough_steps(self, trial: Candidate) -> int:
        """As many as make a call long enough to time."""
        train, most = trial.trainer(), int(self._work.jobs.steps.min())
        train(steps := 1)
        while steps < most:
            began = time.perf_counter()
            train(steps)
            if time.perf_counter() - began >= CALL_SECONDS:
                break
            steps *= 2
        return min(steps, most)
