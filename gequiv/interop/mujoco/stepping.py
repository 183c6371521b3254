"""Test a mirror against the simulator: step random states and their images, and compare."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gequiv.interop.mujoco.robot import FREE, HINGE, SLIDE, Robot, mujoco

STATES = 32
TURN, SHIFT = 0.3, 0.1
"""The deviation of the random poses, in radians and in the robot's size."""


class RobotState(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray


def random_positions(robot: Robot, random: np.random.RandomState) -> np.ndarray:
    """A `qpos` near the model's first one, within the limits of its hinges and slides."""
    model, qpos = robot.model, robot.model.qpos0.copy()
    kinds = model.jnt_type[model.dof_jntid]
    within = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    is_length = (kinds == SLIDE) | ((kinds == FREE) & (within < 3))
    change = random.normal(size=model.nv) * np.where(is_length, SHIFT * robot.size, TURN)
    mujoco.mj_integratePos(model, qpos, change, 1.0)
    limited = model.jnt_limited.astype(bool) & np.isin(model.jnt_type, (HINGE, SLIDE))
    places, limits = model.jnt_qposadr[limited], model.jnt_range[limited]
    margin = np.ptp(limits, axis=1) / 20
    qpos[places] = qpos[places].clip(limits[:, 0] + margin, limits[:, 1] - margin)
    return qpos


def mismatch(
    robot: Robot, mirrored: Callable[[RobotState], RobotState], *, contacts: bool
) -> tuple[float, int]:
    """The largest gap after one step, as a share of the step's change, and the joint most off."""
    model = copy.copy(robot.model)
    if not contacts:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    limits = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [[-1, 1]])
    data = mujoco.MjData(model)
    random = np.random.RandomState(0)
    mismatches = []
    for _ in range(STATES):
        state = RobotState(
            qpos=random_positions(robot, random),
            qvel=random.normal(size=model.nv),
            ctrl=random.uniform(limits[:, 0], limits[:, 1], model.nu),
        )
        after = _stepped(model, data, state)
        got, wanted = _stepped(model, data, mirrored(state)), mirrored(after)
        error = max(
            _share(got.qpos - wanted.qpos, after.qpos - state.qpos),
            _share(got.qvel - wanted.qvel, after.qvel - state.qvel),
        )
        joint = model.dof_jntid[np.abs(got.qvel - wanted.qvel).argmax()]
        mismatches.append((error, int(joint)))
    return max(mismatches)


def _share(gap: np.ndarray, change: np.ndarray) -> float:
    return float(np.linalg.norm(gap) / (np.linalg.norm(change) or 1))


def _stepped(model: Any, data: Any, state: RobotState) -> RobotState:
    mujoco.mj_resetData(model, data)
    data.qpos, data.qvel, data.ctrl = state
    for _ in range(2 if model.na else 1):  # an actuator with dynamics answers a step late
        mujoco.mj_step(model, data)
    return RobotState(data.qpos.copy(), data.qvel.copy(), state.ctrl)
