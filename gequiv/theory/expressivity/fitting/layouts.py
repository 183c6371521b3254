"""The ways to tie a net's weights together so that it is a LEN, or can be a GEN.

A GEN bends on whole orbits of hyperplanes, with jumps that the group permutes (Theorem 4.3). Each
hyperplane holds one neuron, facing either way, or two that face apart. Any other neurons cancel in
pairs to a linear map. Such a net is equivariant just when its affine part is.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg import orth

from gequiv.errors import LimitError
from gequiv.groups.bases.intertwiners import basis
from gequiv.groups.group import Rep
from gequiv.theory.expressivity.geometry.points import unit_rows

MAX_LAYOUTS = 1000
MAX_WIDTH = 64

_ADVICE = "Choose a smaller width, or search the LENs alone with search_len."

T = TypeVar("T")


class TiedNeurons(NamedTuple):
    """Neurons that share parameters: bases of their input weights and of their output weights."""

    reads: np.ndarray  # (count, inputs, neurons). With biases, these are the last input
    writes: np.ndarray  # (count, neurons, outputs)

    @property
    def width(self) -> int:
        return self.writes.shape[1]


class Layout(NamedTuple):
    blocks: Sequence[TiedNeurons]
    shifts: np.ndarray  # (count, outputs): a basis of the output biases
    affine: np.ndarray | None = None  # a basis for the affine part, if the blocks let it stray

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)


def len_layout(rep_in: Rep, orbits: Sequence[Rep], rep_out: Rep, use_bias: bool) -> Layout:
    """The LEN whose neurons form these orbits."""
    trivial = rep_in.group.trivial()
    source = rep_in + trivial if use_bias else rep_in
    blocks = [TiedNeurons(_maps(source, orbit), _maps(orbit, rep_out)) for orbit in orbits]
    shifts = _maps(trivial, rep_out)[:, 0] if use_bias else np.empty((0, rep_out.dim))
    return Layout(blocks, shifts)


def gen_layouts(rep_in: Rep, width: int, rep_out: Rep, use_bias: bool) -> list[Layout]:
    """Layouts that between them hold every GEN of up to `width` neurons, the narrowest first."""
    if width > MAX_WIDTH:
        raise LimitError(
            f"GENs are searched up to a width of {MAX_WIDTH}, not {width:,}. {_ADVICE}"
        )
    source = rep_in + rep_in.group.trivial() if use_bias else rep_in
    # A choice is the blocks of which a layout may take any, and how many it can use.
    pair = TiedNeurons(
        np.eye(source.dim)[:, :, None] * [1, -1], np.eye(rep_out.dim)[:, None] * [[1], [-1]]
    )
    choices = [([pair], min(rep_in.dim, rep_out.dim))]
    for planes, renumberings in _plane_orbits(rep_in, source, rep_out, width):
        sides = _limited(_sides(renumberings, width - planes.width), width)
        can_move = len(planes.reads) > 1
        choices.append(([_facing(planes, side) for side in sides], width if can_move else 1))
    selections: list[tuple[TiedNeurons, ...]] = [()]
    for blocks, most in choices:
        extended = (new for old in selections for new in _extended(old, blocks, most, width))
        selections = _limited(extended, width)
    shifts = np.eye(rep_out.dim) if use_bias else np.empty((0, rep_out.dim))
    affine = _maps(source, rep_out)
    layouts = [Layout(blocks, shifts, affine) for blocks in selections if blocks]
    return sorted(layouts, key=lambda layout: layout.width)


def _maps(source: Rep, target: Rep) -> np.ndarray:
    """(count, source.dim, target.dim): a basis of the equivariant linear maps."""
    rows = basis(source.generators, target.generators).rows().toarray()
    return rows.reshape(len(rows), source.dim, target.dim)


def _plane_orbits(
    rep_in: Rep, source: Rep, rep_out: Rep, width: int
) -> Iterator[tuple[TiedNeurons, np.ndarray]]:
    """Each kind of orbit of hyperplanes, and the signed permutations of them that keep its kind.

    The hyperplanes' normals are an orbit G/H. If the group turns the hyperplanes over, a
    permutation of G/H that commutes with the group takes each normal to its negative.
    """
    group = rep_in.group
    for subgroup in group.subgroups():
        if group.order > 2 * width * subgroup.order:
            continue
        orbit = group.cosets(subgroup)
        reads, writes = _maps(source, orbit), _maps(orbit, rep_out)
        maps = _maps(orbit, orbit) != 0
        commuting = maps[(maps.sum(axis=1) == 1).all(axis=1)].astype(float)
        same = np.eye(orbit.dim)
        for turn in commuting[(commuting == commuting.mT).all(axis=(1, 2))]:
            alike = commuting @ turn @ commuting.mT
            if turn.argmax() > min(map(np.argmax, alike)):
                continue  # a conjugate of it gives the same hyperplanes
            kept = turn.argmax(axis=1) >= np.arange(orbit.dim)
            odd = (same - turn * (1 - same))[:, kept]
            planes = TiedNeurons(_spanning(reads @ odd), _spanning(np.abs(odd.T) @ writes))
            if planes.width <= width and len(planes.writes) and _are_distinct(planes, rep_in.dim):
                yield planes, (odd.T @ commuting[(alike == turn).all(axis=(1, 2))])[:, :, kept]


def _spanning(maps: np.ndarray) -> np.ndarray:
    """An orthonormal basis for the span of some maps, without those that are only rounding."""
    shape = maps.shape[1:]
    maps = maps[np.abs(maps).max(axis=(1, 2)) > 1e-9]
    return orth(maps.reshape(-1, np.prod(shape)).T, 1e-9).T.reshape(-1, *shape)


def _are_distinct(planes: TiedNeurons, inputs: int) -> bool:
    """Whether parameters in general position give real hyperplanes, no two of them the same."""
    keys = unit_rows(planes.reads.T @ np.sin(np.arange(1, len(planes.reads) + 1) ** 2.0))
    parallel = np.abs(keys @ keys.T) > 1 - 1e-12
    return np.abs(keys[:, :inputs]).max() > 1e-9 and parallel.sum() == planes.width


def _sides(renumberings: np.ndarray, spare: int) -> Iterator[np.ndarray]:
    """The distinct ways for each hyperplane's neurons to face: 1, -1, or 0 for one each way."""
    count = renumberings.shape[1]
    for doubled in range(min(spare, count) + 1):
        for single in itertools.combinations(range(count), count - doubled):
            for signs in itertools.product([1, -1], repeat=len(single)):
                sides = np.zeros(count)
                sides[list(single)] = signs
                images = renumberings @ sides
                if sides.tolist() == max(np.vstack([images, -images]).tolist()):
                    yield sides


def _facing(planes: TiedNeurons, sides: np.ndarray) -> TiedNeurons:
    """The neurons on some hyperplanes. Two on one of them add a slope, and leave its jump alone."""
    reads, writes = planes
    same = np.eye(planes.width)
    outputs = writes.shape[2]
    seconds = same[sides == 0]
    slopes = np.kron(np.hstack([seconds, -np.eye(len(seconds))]), np.eye(outputs))
    writes = np.pad(writes, [(0, 0), (0, len(seconds)), (0, 0)])
    return TiedNeurons(
        reads @ np.vstack([same * np.where(sides, sides, 1), -seconds]).T,
        np.concatenate([writes, slopes.reshape(-1, *writes.shape[1:])]),
    )


def _extended(
    chosen: tuple[TiedNeurons, ...], blocks: Sequence[TiedNeurons], most: int, width: int
) -> Iterator[tuple[TiedNeurons, ...]]:
    """`chosen` with each multiset of up to `most` of the blocks that keeps it within the width."""
    yield chosen
    spare = width - sum(block.width for block in chosen)
    for start, block in enumerate(blocks if most else []):
        if block.width <= spare:
            yield from _extended((*chosen, block), blocks[start:], most - 1, width)


def _limited(options: Iterator[T], width: int) -> list[T]:
    listed = list(itertools.islice(options, MAX_LAYOUTS + 2))
    if len(listed) > MAX_LAYOUTS + 1:  # one has no neurons
        raise LimitError(
            f"There are more than {MAX_LAYOUTS:,} ways to lay out a GEN of width {width}. {_ADVICE}"
        )
    return listed
