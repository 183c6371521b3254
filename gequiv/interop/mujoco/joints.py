"""Pair the joints by their mirrored places, and take each sign from their axes."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gequiv.interop.mujoco.robot import (
    BALL,
    FREE,
    HINGE,
    SLIDE,
    WORLD,
    NoMirror,
    Robot,
    label,
    mujoco,
)

MAX_GAP = 0.05
"""Of the robot's size, or in radians. Past this a part has no mirror image."""
MIN_OVERLAP = 0.5
"""Of a range and its partner's mirrored one."""
PREFERENCE = 0.01
"""Decides near ties: limbs that lie in the plane are swapped, and free bodies are not."""


class Plane(NamedTuple):
    normal: np.ndarray
    point: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        return np.eye(3) - 2 * np.outer(self.normal, self.normal)

    def image(self, position: np.ndarray) -> np.ndarray:
        return self.matrix @ (position - self.point) + self.point


class Gaps(NamedTuple):
    """Between one joint's mirror image and another joint."""

    axis: float
    """In radians."""
    place: float
    """In the model's unit of length."""
    mass: float
    """That of the centres of all that they carry."""
    anchor: float
    """That of their anchors, along a hinge's axis too."""


def greedy_pairs(
    candidates: Iterable[tuple[int, int]], cost: Callable[[int, int], float]
) -> dict[int, int]:
    """Each part's partner, which may be itself. The closest pairs are taken first."""
    partners: dict[int, int] = {}
    for _, one, other in sorted((cost(*pair), *pair) for pair in candidates):
        if one not in partners and other not in partners:
            partners |= {one: other, other: one}
    return partners


def mirrored_range(limits: np.ndarray, sign: float) -> np.ndarray:
    return np.sort(sign * limits) + 0.0


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the longer of two ranges that is in both."""
    longer = max(np.ptp(one), np.ptp(other))
    return max(0.0, min(one[1], other[1]) - max(one[0], other[0])) / longer if longer else 1.0


class Joints:
    """The joints' partners under one plane. Building it raises `NoMirror` if some has none.

    A joint may lie anywhere along its axis, so what it carries must be mirrored too. If the robot
    `is_loaded` unevenly, a mirrored anchor will do instead.
    """

    def __init__(self, robot: Robot, plane: Plane, is_loaded: bool) -> None:
        self._is_loaded = is_loaded
        self.robot, self.plane = robot, plane
        self._model, self._data = robot.model, robot.data
        self.partners = {WORLD: WORLD}
        for parent in range(WORLD, self._model.njnt):  # MuJoCo numbers a parent before its children
            if parent <= (partner := self.partners[parent]):
                self._pair_children(parent, partner)

    def _pair_children(self, parent: int, partner: int) -> None:
        ours = np.flatnonzero(self.robot.parents == parent).tolist()
        theirs = np.flatnonzero(self.robot.parents == partner).tolist()
        pairs = greedy_pairs(product(ours, theirs), self._cost)
        for joint in sorted({*ours, *theirs}):
            if joint not in pairs:
                raise NoMirror(f"{label(self._model, 'joint', joint)} is on one side alone")
            if fault := self._fault(joint, pairs[joint]):
                other = label(self._model, "joint", pairs[joint])
                raise NoMirror(
                    f"{label(self._model, 'joint', joint)} has no mirror image. The nearest is "
                    f"{'itself' if pairs[joint] == joint else other}, but {fault}"
                )
        self.partners |= pairs

    def _cost(self, one: int, other: int) -> float:
        gaps = self.gaps(one, other)
        is_unusual = (one == other) != (self._model.jnt_type[one] == FREE)
        distance = gaps.axis + (gaps.place + gaps.mass) / self.robot.size
        return distance + PREFERENCE * is_unusual + (self._fault(one, other) is not None)

    def _fault(self, one: int, other: int) -> str | None:
        model = self._model
        gaps = self.gaps(one, other)
        reach = MAX_GAP * self.robot.size
        if model.jnt_type[one] != model.jnt_type[other]:
            return "that is another kind of joint"
        if self.robot.descendants[one] != self.robot.descendants[other]:
            return "the two carry different numbers of joints"
        if gaps.axis > MAX_GAP:
            return f"the mirrored axis is {np.degrees(gaps.axis):.0f} degrees off"
        if gaps.place > reach:
            return f"the mirrored place is {gaps.place:.3g} away"
        if gaps.mass > reach and not (self._is_loaded and gaps.anchor <= reach):
            return f"the mirrored centre of the mass that it carries is {gaps.mass:.3g} away"
        ranges = self.ranges(one, other)
        if np.isfinite(ranges).all() and overlap(*ranges) < MIN_OVERLAP:
            return f"the mirrored range is {ranges[0].round(3)}, against {ranges[1].round(3)}"
        return None

    def gaps(self, one: int, other: int) -> Gaps:
        data, kind = self._data, self._model.jnt_type[one]
        mirrored_axis, axis = self._axes(one, other)
        apart = self.plane.image(data.xanchor[one]) - data.xanchor[other]
        turn, shift = 0.0, np.zeros(3)
        if kind in (HINGE, SLIDE):
            turn = np.arcsin(min(1.0, float(np.linalg.norm(np.cross(mirrored_axis, axis)))))
        if kind == HINGE:
            shift = np.cross(apart, axis)
        elif kind == BALL:
            shift = apart
        first, second = data.subtree_com[self._model.jnt_bodyid[[one, other]]]
        lengths = np.linalg.norm([shift, self.plane.image(first) - second, apart], axis=1)
        return Gaps(float(turn), *lengths.tolist())

    def sign(self, one: int, other: int) -> int:
        """Of a hinge or a slide, and 1 for other joints."""
        is_scalar = self._model.jnt_type[one] in (HINGE, SLIDE)
        return -1 if is_scalar and np.dot(*self._axes(one, other)) < 0 else 1

    def ranges(self, one: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """One joint's limits as the other would have them in the mirror, and the other's own."""
        model = self._model
        first, second = (
            model.jnt_range[joint] if model.jnt_limited[joint] else np.array([-np.inf, np.inf])
            for joint in (one, other)
        )
        if model.jnt_type[one] == BALL:
            return first, second
        rest = self.robot.qpos[model.jnt_qposadr[[one, other]]]
        return mirrored_range(first - rest[0], self.sign(one, other)) + rest[1], second

    def _axes(self, one: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """One joint's mirrored axis, and the other's. A turn changes its sense in a mirror."""
        sense = -1 if self._model.jnt_type[one] == HINGE else 1
        return sense * self.plane.matrix @ self._data.xaxis[one], self._data.xaxis[other]

    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """How `qpos` and `qvel` move."""
        model = self._model
        positions, velocities = np.zeros((model.nq,) * 2), np.zeros((model.nv,) * 2)
        starts = model.jnt_qposadr, model.jnt_dofadr
        for joint in range(model.njnt):
            partner = self.partners[joint]
            blocks = self._blocks(joint, partner)
            for matrix, start, block in zip((positions, velocities), starts, blocks, strict=True):
                row, column = start[[partner, joint]]
                matrix[row : row + len(block), column : column + len(block)] = block
        return positions, velocities

    def _blocks(self, one: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """From one joint's positions to the other's, and the same for their velocities.

        A quaternion's axis and an angular velocity are in the body's own frame.
        """
        if (kind := self._model.jnt_type[one]) in (HINGE, SLIDE):
            sign = np.array([[self.sign(one, other)]])
            return sign, sign
        bodies = self._model.jnt_bodyid[[one, other]]
        first, second = self._data.xmat[bodies].reshape(2, 3, 3)
        spin = -second.T @ self.plane.matrix @ first
        if kind == BALL:
            return block_diag(1, spin), spin
        # Minus a mirror is the half turn m about its normal, so q becomes m q s, for the one s that
        # takes the first body's rest to the second's.
        half_turn = np.append(0, self.plane.normal)
        start, end = self._data.xquat[bodies]
        right = _product(_product(half_turn, start) * [1, -1, -1, -1], end)
        turn = np.transpose([_product(_product(half_turn, unit), right) for unit in np.eye(4)])
        return block_diag(self.plane.matrix, turn), block_diag(self.plane.matrix, spin)


def _product(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    result = np.empty(4)
    mujoco.mju_mulQuat(result, one, other)
    return result
