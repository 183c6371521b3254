"""Choose a program's implementation, then its tile, then how many runs a device holds at a time."""

import time
from collections.abc import Generator, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from gequiv.device.timing import milliseconds
from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree
from gequiv.memory import is_out_of_memory
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.tuning import Choice
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.candidate import Candidate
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
        self, sweep: Sweep, pack: Pack, hardware: Hardware, starts: StartingWeights, label: str
    ) -> None:
        self._label = label
        self._sweep, self._pack, self._hardware = sweep, pack, hardware
        self._spec = spec = ProgramSpec.of(sweep, pack)
        self._prepared = PreparedPack(sweep, pack, spec, spec.program(sweep), starts)
        self.choice = Choice(device=hardware.kind)
        """The best so far."""
        self._best = self._candidate(self.choice)
        self._steps = 0
        """How many each timed call takes. It is the same for every candidate."""

    def run(self) -> Iterator[Measurement]:
        lanes = yield from self._fitting()
        spec = self._spec
        rows = spec.batch_size or spec.rows
        implementations = self._sweep.architecture(spec.run).implementations
        if implementations and solver_for(spec.run.optimizer).is_tunable:
            # The reference would store every hidden value at once.
            others = tuple(name for name in implementations if name != "reference")
            others = others if spec.run.implementation == "auto" else ()
            yield from self._stage("implementation", spec.implementation(self._sweep), others)
            tile = self._sweep.architecture(self._best.spec.tuned_run).tile(rows)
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
            self._best = self._candidate(self.choice)
        return lanes

    def _fits(self) -> bool:
        try:
            self._best.trainer()(1)
        except Exception as error:  # any other fault is met again, and listed
            return not is_out_of_memory(error)
        return True

    def _stage(self, setting: str, default: str | int, values: tuple) -> Iterator[Measurement]:
        """Vary one setting of the best choice so far."""
        candidates, refusals = self._candidates(setting, default, values)
        if not candidates:
            raise InputError(
                f"No implementation of {self._spec} works on this device "
                f"({'; '.join(f'{name}: {why}' for name, why in refusals.items())}). "
                "`gequiv doctor` shows what works here."
            )
        # The candidates take turns, so that a busy moment does not count against one alone.
        rounds = [list(map(self._step_milliseconds, candidates.values())) for _ in range(ROUNDS)]
        times = dict(zip(candidates, map(min, zip(*rounds, strict=True)), strict=True))
        best = min(times, key=lambda value: times[value] / (MIN_GAIN if value == default else 1))
        if best != default:
            self.choice = self.choice.model_copy(update={setting: best})
            self._best = candidates[best]
        for value, taken in times.items():
            words = [word for word, at in (("default", default), ("chosen", best)) if at == value]
            yield Measurement(self._label, setting, value, taken, ", ".join(words))
        for value, why in refusals.items():
            yield Measurement(self._label, setting, value, None, why)

    def _candidates(
        self, setting: str, default: str | int, values: tuple
    ) -> tuple[dict[str | int, Candidate], dict[str | int, str]]:
        """Those that run and are right, each a different program; and why the others are out."""
        candidates, refusals, texts = {}, {}, set()
        for value in dict.fromkeys((default, *values)):
            choice = self.choice.model_copy(update={setting: value})
            try:
                candidate = self._best if value == default else self._candidate(choice)
                if candidate.text in texts:
                    continue
                texts.add(candidate.text)
                is_new = setting == "implementation" or (setting == "tile" and value != default)
                if is_new and (fault := candidate.fault(self._reference)):
                    refusals[value] = fault
                    continue
                candidate.trainer()(1)
                candidates[value] = candidate
            except Exception as error:  # compilers fail in many ways, and each rules it out
                if value == default or not isinstance(error, InputError):  # else it does not apply
                    refusals[value] = f"{type(error).__name__}: {error}".splitlines()[0][:160]
        return candidates, refusals

    def _candidate(self, choice: Choice) -> Candidate:
        pack = self._pack.with_choice(choice, self._hardware.count)
        return Candidate(self._sweep, pack, self._prepared)

    @cached_property
    def _reference(self) -> PyTree:
        return self._best.reference()

    def _step_milliseconds(self, candidate: Candidate) -> float:
        self._steps = self._steps or self._enough_steps(candidate)
        taken = milliseconds({"": partial(candidate.trainer(), self._steps)}, REPEATS)[""]
        return taken * candidate.turns / self._steps

    def _enough_steps(self, candidate: Candidate) -> int:
        """As many as make a call long enough to time."""
        train = candidate.trainer()
        steps, most = 1, int(self._prepared.jobs.steps.min())
        train(steps)
        while steps < most:
            began = time.perf_counter()
            train(steps)
            if time.perf_counter() - began >= CALL_SECONDS:
                break
            steps *= 2
        return min(steps, most)
