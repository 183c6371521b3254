"""Each implementation against another: values, gradients and equivariance, also under `vmap`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from operator import itemgetter

import jax
import numpy as np

from gequiv import groups
from gequiv.device.timing import relative_gap
from gequiv.doctor.findings import Check, Outcome, verdict
from gequiv.errors import InputError
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.numerics import Numerics
from gequiv.pure import LEN, GroupAveragedMLP

Net = GroupAveragedMLP | LEN

ROWS, PACK = 600, 2
PRECISIONS = "highest", "high", "default"
TOLERANCE, REDUCED_TOLERANCE = 2e-5, 5e-2

_PLANE, _RING = groups.plane_rotations(8), groups.cyclic(48).natural()
_S4 = groups.symmetric(4)
_PAIRS = 2 * _S4.natural().tensor(_S4.natural())
NETS: dict[str, tuple[Net, tuple[str, ...]]] = {
    "2 inputs, tanh": (
        GroupAveragedMLP(_PLANE, 40, _PLANE, "tanh", implementation="reference"),
        ("xla", "pallas"),
    ),
    "4 inputs, ReLU": (GroupAveragedMLP(_S4.natural(), 16, implementation="reference"), ("xla",)),
    "12 inputs, ReLU": (
        GroupAveragedMLP(3 * _S4.natural(), 16, implementation="reference"),
        ("tiled", "pallas"),
    ),
    "48 inputs, SiLU": (
        GroupAveragedMLP(_RING, 8, _RING, "silu", implementation="reference"),
        ("xla", "spectral", "parity"),
    ),
    "deep LEN": (
        LEN(_S4.natural(), [3 * _S4.regular()] * 2, _S4.natural(), "tanh", implementation="dense"),
        ("fourier",),
    ),
    "shallow LEN": (LEN(_RING, [2 * _RING], _RING, "silu", implementation="dense"), ("lattice",)),
    "LEN on pairs": (LEN(_PAIRS, [], _PAIRS, implementation="fourier"), ("dense", "pooling")),
}
"""Each net in one implementation, and the others to hold against that."""


def checks() -> Iterator[Check]:
    for label, (net, implementations) in NETS.items():
        for implementation, precision in product(implementations, PRECISIONS):
            name = f"{implementation}, {label}, {precision}"
            yield name, partial(_compare, net, implementation, precision)


def _compare(reference: Net, implementation: str, precision: str) -> Outcome:
    net = replace(reference, implementation=implementation, precision=precision)
    pack = _pack(reference)
    try:
        values, gradients = jax.jit(partial(_results, net))(*jax.tree.map(itemgetter(0), pack))
    except InputError as refusal:
        return "skipped", str(refusal).partition(". Use")[0]
    packed = jax.jit(jax.vmap(partial(_results, net)))(*pack)
    wanted = _wanted(reference)
    out, moved_out = np.split(np.asarray(values, float), 2)
    gaps = {
        "values": relative_gap(values, wanted[0][0]),
        "gradients": relative_gap(gradients, jax.tree.map(itemgetter(0), wanted[1])),
        "equivariance": relative_gap(moved_out, out @ net.rep_out.matrices()[-1].T),
        "under vmap": relative_gap(packed, wanted),
    }
    is_reduced = Numerics("float32", precision).is_reduced and jax.default_backend() != "cpu"
    tolerance = REDUCED_TOLERANCE if is_reduced else TOLERANCE
    passed = all(gap <= tolerance for gap in gaps.values())
    return verdict(passed), ", ".join(f"{name} {gap:.0e}" for name, gap in gaps.items())


def _results(net: Net, params: Params, x: jax.Array, y: jax.Array) -> PyTree:
    return net.apply(params, x), jax.grad(net.risk, (0, 1))(params, x, y)


@cache
def _wanted(reference: Net) -> PyTree:
    return jax.device_get(jax.jit(jax.vmap(partial(_results, reference)))(*_pack(reference)))


@cache
def _pack(net: Net) -> tuple[Params, np.ndarray, np.ndarray]:
    """Parameters, inputs and targets for a few runs. The later inputs are images of the earlier.

    All are multiples of 1/8, and biases are off by 1/128, so no rounding moves a row across a kink.
    """
    rng = np.random.default_rng(0)

    def drawn(*shape: int) -> np.ndarray:
        return (rng.integers(-4, 5, (PACK, *shape)) / 8).astype(np.float32)

    params = jax.tree.map(lambda spec: drawn(*spec.shape), net.parameter_specs())
    if "b" in params:
        params["b"] += 1 / 128
    x = drawn(ROWS // 2, net.rep_in.dim)
    images = (x @ net.rep_in.matrices()[-1].T).astype(np.float32)
    return params, np.concatenate([x, images], axis=1), drawn(ROWS, net.rep_out.dim)
