"""How close each solver gets to the minimiser of the penalised risk.

Under ReLU, part of the exchange's lead comes from larger hidden weights, which lower the penalty.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

import gequiv as gq
from benchmarks import prototype
from benchmarks.timing import print_row
from gequiv.datasets.synthetic.catalogue import make_target

SEEDS = 8
NOISE = 0.02


class Case(NamedTuple):
    target: str
    width: int
    rows: int
    activation: str = "relu"
    penalty: float = 1e-8
    group: gq.Rep | None = None
    """For the target "barron", which takes any."""
    plain: bool = False

    def __str__(self) -> str:
        group = "no group" if self.plain else self.problem()[0].rep_in.group.name
        return f"{self.target}, {group}, {self.activation}, {self.penalty:g}"

    def problem(self) -> tuple[gq.pure.GroupAveragedMLP, np.ndarray, np.ndarray]:
        declared = self.group and {
            "options": {"dim": self.group.dim},
            "declare": lambda _: self.group,
        }
        target = make_target(self.target, **(declared or {}))
        rng = np.random.RandomState(self.rows + self.width)
        if self.target == "hexagon":
            x = rng.uniform(-1, 1, (20 * self.rows, 2))
            x = x[np.square(x).sum(axis=1) <= 1][: self.rows]
        else:
            x = target.domain.sample(self.rows, self.width)
        y = target(x)
        reps = target.rep_in, target.rep_out
        rep_in, rep_out = (gq.groups.cyclic(1).trivial(r.dim) for r in reps) if self.plain else reps
        net = gq.pure.GroupAveragedMLP(
            rep_in, self.width, rep_out, self.activation, param_dtype=float
        )
        return net, x, y + NOISE * rng.standard_normal(y.shape)


CASES = [
    Case("hexagon", 4, 256),
    Case("hexagon", 8, 256),
    Case("hexagon", 32, 32),
    Case("hexagon", 16, 256, plain=True),
    Case("hexagon", 3, 256, "tanh"),
    Case("swirl", 6, 200),
    Case("swirl", 4, 200, "silu", 1e-6),
    Case("atoms", 4, 200),
    Case("atoms", 6, 200, "silu"),
    Case("barron", 5, 300, group=gq.groups.symmetric(3).natural()),
    Case("barron", 12, 128, "gelu", 1e-5, group=gq.groups.cyclic(6).natural()),
]


def run(options: Namespace) -> None:
    print(f"The objective's least, median and greatest value over {SEEDS} seeds, and the median")
    print("seconds of a call. Each side compiles once. Ratios are to the prototype's median.\n")
    sides = {
        "Adam": partial(_fitted, "adam"),
        "prototype": prototype.train,
        "exchange": partial(_fitted, "exchange"),
    }
    print_row("problem", "width, rows", *sides, "median ratio", "worst ratio", header=True)
    with jax.enable_x64():
        for case in CASES:
            found = {name: _measured(case, train) for name, train in sides.items()}
            cells = [
                ", ".join(f"{value:.2e}" for value in np.percentile(values, [0, 50, 100]))
                + f" ({np.median(seconds):.1f} s)"
                for values, seconds in found.values()
            ]
            ratios = found["exchange"][0] / np.median(found["prototype"][0])
            summary = f"{np.median(ratios):.2f}", f"{ratios.max():.2f}"
            print_row(case, f"{case.width}, {case.rows}", *cells, *summary)


def _measured(case: Case, train: Callable[..., dict]) -> np.ndarray:
    """(2, seeds): the objective, and the seconds."""
    (net, x, y), results = case.problem(), []
    for seed in range(SEEDS):
        began = time.perf_counter()
        params = train(net, x, y, case.penalty, seed)
        results.append((net.risk(params, x, y, penalty=case.penalty), time.perf_counter() - began))
    return np.array(results).T


def _fitted(
    optimizer: str,
    net: gq.pure.GroupAveragedMLP,
    x: np.ndarray,
    y: np.ndarray,
    penalty: float,
    seed: int,
) -> dict:
    shape = net.rep_in, net.width, net.rep_out, net.activation
    model = gq.nn.GroupAveragedMLP(*shape, param_dtype=float, rngs=nnx.Rngs(seed))
    result = gq.fit(model, x, y, optimizer=optimizer, penalty=penalty, seed=seed, progress=False)
    return result.model.params
