"""Choose a program's route, then its tile, then how many runs a device holds at a time."""

import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gequiv.errors import InputError
from gequiv.ops.timing import milliseconds
from gequiv.ops.types import PyTree
from gequiv.store.manifest import Pack
from gequiv.store.tuning import Choice
from gequiv.sweep.execution.starts import Starts
from gequiv.sweep.execution.work import PackWork
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.trial import Trial
from gequiv.train.solvers import solver_for

MIN_GAIN = 1.05
"""A smaller one could be noise, and the default stays."""
CALL_SECONDS, REPEATS = 0.05, 7
TILE_FACTORS = 1 / 4, 1 / 2, 2, 4
PACK_DIVISORS = 2, 4, 16


class Measurement(NamedTuple):
    """One candidate for one program."""

    program: str
    setting: str
    """One of implementation, tile and runs_a_device."""
    value: str | int
    milliseconds: float | None
    """For a step of every run in the pack. None if the candidate was refused."""
    verdict: str


class Search:
    """Use it under `jax.enable_x64` if the pack's runs are in float64."""

    def __init__(self, sweep: Sweep, pack: Pack, hardware: Hardware, starts: Starts) -> None:
        self._sweep, self._pack, self._hardware = sweep, pack, hardware
        self._spec = spec = ProgramSpec.of(sweep, pack)
        self._work = PackWork(sweep, pack, spec, spec.program(sweep), starts)
        self.choice = Choice(device=hardware.kind)
        """The best so far."""
        self._best = self._trial(self.choice)

    def run(self) -> Iterator[Measurement]:
        spec, rows = self._spec, self._spec.batch_size or self._spec.rows
        routes = self._sweep.architecture(spec.run).routes
        if routes and solver_for(spec.run.optimizer).uses_routes:
            # The reference would store every hidden value at once.
            others = tuple(name for name in routes if name != "reference")
            others = others if spec.run.implementation == "auto" else ()
            yield from self._stage("implementation", spec.implementation(self._sweep), others)
            tile = self._sweep.architecture(self._best.spec.routed).tile(rows)
            tiles = sorted({min(rows, max(8, int(tile * factor))) for factor in TILE_FACTORS})
            yield from self._stage("tile", tile, tuple(tiles))
        lanes = -(-self._pack.lanes // self._hardware.count)
        fewer = sorted({-(-lanes // divisor) for divisor in PACK_DIVISORS}, reverse=True)
        yield from self._stage("runs_a_device", lanes, tuple(fewer))

    def _stage(self, setting: str, default: str | int, values: tuple) -> Iterator[Measurement]:
        measured = partial(Measurement, str(self._spec), setting)
        trials, refused = {default: self._best}, []
        for value in (value for value in values if value != default):
            try:
                trial = self._trial(self.choice.model_copy(update={setting: value}))
                if any(trial.text == other.text for other in trials.values()):
                    continue
                if refusal := self._refusal(trial, is_checked=setting != "runs_a_device"):
                    refused.append(measured(value, None, refusal))
                else:
                    trials[value] = trial
            except InputError:  # it does not apply to this net, or to this device
                continue
            except Exception as error:  # compilers fail in many ways, and all rule it out
                refused.append(measured(value, None, f"{type(error).__name__}: {error}"[:120]))
        is_right = setting != "implementation" or not (fault := self._refusal(self._best, True))
        if not is_right:
            refused.append(measured(default, None, str(fault)))
            del trials[default]
        if not trials:
            raise RuntimeError(f"No route is right for {self._spec}. Run `gequiv doctor`.")
        times = {value: self._step_milliseconds(trial) for value, trial in trials.items()}
        best = min(times, key=lambda value: times[value] / (MIN_GAIN if value == default else 1))
        if best != default:
            self.choice, self._best = self.choice.model_copy(update={setting: best}), trials[best]
        for value, taken in times.items():
            words = ["default"] * (value == default) + ["chosen"] * (value == best)
            yield measured(value, taken, ", ".join(words))
        yield from refused

    def _trial(self, choice: Choice) -> Trial:
        return Trial(self._sweep, self._pack.with_choice(choice, self._hardware.count), self._work)

    def _refusal(self, trial: Trial, is_checked: bool) -> str | None:
        if is_checked and not (gap := trial.gap(self._reference)) <= trial.tolerance:
            return f"differs from the reference by {gap:.1e}"
        trial.train(1)
        trial.release()
        return None

    @cached_property
    def _reference(self) -> PyTree:
        return self._best.reference()

    def _step_milliseconds(self, trial: Trial) -> float:
        steps = self._steps
        taken = milliseconds({"": partial(trial.train, steps)}, REPEATS)[""]
        trial.release()
        return taken * trial.turns / steps

    @cached_property
    def _steps(self) -> int:
        """As many as make a call long enough to time. Every candidate takes the same."""
        trial, most = self._best, int(self._work.jobs.steps.min())
        trial.train(steps := trial.round)
        while steps < most:
            began = time.perf_counter()
            trial.train(steps)
            if time.perf_counter() - began >= CALL_SECONDS:
                break
            steps *= 2
        trial.release()
        return min(steps, most)
