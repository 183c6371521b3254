"""Pair the actuators by the forces that they put on the joints, whatever their transmissions."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from gequiv.errors import LimitError
from gequiv.interop.mujoco.joints import MIN_OVERLAP, Joints, greedy_pairs, mirrored_range, overlap
from gequiv.interop.mujoco.robot import NoMirror, label, mujoco
from gequiv.interop.mujoco.stepping import random_positions

POSES = 3
MAX_GAP = 0.2
"""Between the directions of two actuators' forces, as unit vectors."""


class Actuators:
    """The actuators' partners under one plane. Building it raises `NoMirror` if some has none."""

    def __init__(
        self, joints: Joints, mirrored: Callable[[np.ndarray], np.ndarray], velocities: np.ndarray
    ) -> None:
        """`mirrored` moves a `qpos`, and `velocities` is the matrix that moves a `qvel`."""
        self._joints = joints
        self._model = model = joints.robot.model
        if getattr(model, "nactuator", model.nu) != model.nu:
            raise LimitError("Actuators with several controls are not supported. Split them.")
        random = np.random.RandomState(0)
        poses = [random_positions(joints.robot, random) for _ in range(POSES)]
        # For each actuator, the mirror image of its moments, and its moments in the mirrored poses.
        self._images = np.hstack([self._moments(pose) @ velocities.T for pose in poses])
        self._in_mirror = np.hstack([self._moments(mirrored(pose)) for pose in poses])
        self.partners = greedy_pairs(combinations_with_replacement(range(model.nu), 2), self._cost)
        for one, other in sorted(self.partners.items()):
            if fault := self._fault(one, other):
                nearest = "itself" if one == other else label(model, "actuator", other)
                raise NoMirror(
                    f"{label(model, 'actuator', one)} has no mirror image. The nearest is "
                    f"{nearest}, but {fault}"
                )

    def matrix(self) -> np.ndarray:
        """How `ctrl` moves."""
        result = np.zeros((self._model.nu,) * 2)
        for one, other in self.partners.items():
            result[other, one] = self.sign(one, other)
        return result

    def direction(self, one: int, other: int) -> int:
        """Whether the other's force pushes with the first one's mirror image, or against it."""
        return -1 if self._images[one] @ self._in_mirror[other] < 0 else 1

    def sign(self, one: int, other: int) -> int:
        """Of the control. A gain that is a multiple of length or speed turns with the force."""
        gains = self._model.actuator_gainprm[[one, other], :3]
        term = np.argmax([*(gains[0, :2] != 0), True])
        direction = 1 if term else self.direction(one, other)
        return -direction if gains[:, term].prod() < 0 else direction

    def leverage(self, one: int, other: int) -> tuple[float, float]:
        """The sizes of their moments, which for a motor on a joint are the gears."""
        sizes = np.linalg.norm([self._images[one], self._in_mirror[other]], axis=1) / POSES**0.5
        return sizes[0], sizes[1]

    def ranges(self, one: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """One's limits of control as the other would have them in the mirror, and the other's."""
        first, second = self._model.actuator_ctrlrange[[one, other]]
        return mirrored_range(first, self.sign(one, other)), second

    def _moments(self, qpos: np.ndarray) -> np.ndarray:
        """(actuators, velocities)."""
        model = self._model
        data = mujoco.MjData(model)
        data.qpos = qpos
        for stage in ("kinematics", "comPos", "tendon", "transmission"):
            getattr(mujoco, f"mj_{stage}")(model, data)
        dense = np.zeros((model.nu, model.nv))
        for row, start in enumerate(data.moment_rowadr):
            entries = slice(start, start + data.moment_rownnz[row])
            dense[row, data.moment_colind[entries]] = data.actuator_moment[entries]
        return dense

    def _gap(self, one: int, other: int) -> float:
        model, robot = self._model, self._joints.robot
        if (model.actuator_trntype[[one, other]] == int(mujoco.mjtTrn.mjTRN_BODY)).all():
            first, second = robot.data.xipos[model.actuator_trnid[[one, other], 0]]  # adhesion
            return float(np.linalg.norm(self._joints.plane.image(first) - second)) / robot.size
        moments = self._images[one], self._in_mirror[other]
        first, second = (row / (np.linalg.norm(row) or 1) for row in moments)
        return float(np.linalg.norm(first * self.direction(one, other) - second))

    def _fault(self, one: int, other: int) -> str | None:
        model, ranges = self._model, self.ranges(one, other)
        kinds = model.actuator_gaintype, model.actuator_biastype, model.actuator_dyntype
        if self._gap(one, other) > MAX_GAP:
            return "that drives other joints"
        if any(kind[one] != kind[other] for kind in kinds):
            return "that is another kind of actuator"
        if kinds[0][one] == int(mujoco.mjtGain.mjGAIN_MUSCLE) and self.direction(one, other) < 0:
            return "a muscle cannot push"
        if model.actuator_ctrllimited[[one, other]].all() and overlap(*ranges) < MIN_OVERLAP:
            return f"the mirrored ctrlrange is {ranges[0].round(3)}, against {ranges[1].round(3)}"
        return None

    def _cost(self, one: int, other: int) -> float:
        """Several actuators may drive one joint, so their parameters decide between them."""
        model = self._model
        parameters = np.hstack([model.actuator_gainprm, model.actuator_biasprm])
        first, second = np.abs(parameters[[one, other]])
        unlike = np.abs(first - second).sum() / ((first + second).sum() or 1)
        is_faulty = self._fault(one, other) is not None
        return self._gap(one, other) + MAX_GAP * unlike + 1e-6 * (one != other) + is_faulty
