"""A MuJoCo model held still in one pose, with the geometry that a mirror is judged by."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gequiv.errors import InputError, import_extra

mujoco = import_extra("mujoco", "mujoco", "Deriving a robot's mirror")

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{kind}")) for kind in ("FREE", "BALL", "SLIDE", "HINGE")
)
WORLD = -1
"""In the place of a joint's number, for what no joint moves."""


class NoMirror(Exception):
    """Its text says what speaks against a mirror."""


def as_model(model: Any) -> Any:
    """An `MjModel`, from one, from MJCF text or its file, or from what holds one."""
    model = getattr(getattr(model, "sys", model), "mj_model", model)
    if isinstance(model, mujoco.MjModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            "Give an MJCF file, its text, an MjModel, or an environment of Brax, not "
            f"{type(model).__name__}."
        )
    is_text = isinstance(model, str) and "<mujoco" in model
    if not is_text and not (path := Path(model).expanduser()).is_file():
        raise InputError(f"There is no file {model!s:.200}. Give the path of the robot's MJCF.")
    try:
        load = mujoco.MjModel
        return load.from_xml_string(model) if is_text else load.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load this model. Mend it first. {error}".strip()) from None


def label(model: Any, kind: str, number: int) -> str:
    """Such as "joint 'knee'", or "joint 3" for one without a name."""
    name = getattr(model, kind)(number).name
    return f"{kind} {name!r}" if name else f"{kind} {number}"


class Robot:
    def __init__(self, model: Any, qpos: np.ndarray) -> None:
        self.model, self.qpos = model, qpos
        self.data = mujoco.MjData(model)
        self.data.qpos = qpos
        mujoco.mj_kinematics(model, self.data)
        mujoco.mj_comPos(model, self.data)

    @cached_property
    def movers(self) -> np.ndarray:
        """(bodies,): the last joint between the world and each body."""
        model = self.model
        movers = np.full(model.nbody, WORLD)
        for body in range(1, model.nbody):
            last = model.body_jntadr[body] + model.body_jntnum[body] - 1
            movers[body] = last if model.body_jntnum[body] else movers[model.body_parentid[body]]
        return movers

    @cached_property
    def parents(self) -> np.ndarray:
        """(joints,): the joint before each."""
        bodies, joints = self.model.jnt_bodyid, np.arange(self.model.njnt)
        is_first = self.model.body_jntadr[bodies] == joints
        return np.where(is_first, self.movers[self.model.body_parentid[bodies]], joints - 1)

    @cached_property
    def descendants(self) -> np.ndarray:
        """(joints,): how many joints come after each."""
        counts = np.zeros(self.model.njnt + 1, int)
        for joint, parent in reversed(list(enumerate(self.parents))):
            counts[parent] += counts[joint] + 1
        return counts[:-1]

    @cached_property
    def size(self) -> float:
        """The length by which distances are judged: about that of all that moves."""
        moves = self.movers != WORLD
        points = np.vstack([self.data.xanchor, self.data.xipos[moves]])
        radii = self.model.geom_rbound[moves[self.model.geom_bodyid]]
        return max(float(np.linalg.norm(np.ptp(points, axis=0))), 2 * radii.max(initial=1e-6))
