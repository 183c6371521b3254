"""From a model and a plane to the representations of its state and its controls."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Group, Rep
from gequiv.interop.mujoco.actuators import Actuators
from gequiv.interop.mujoco.joints import Joints, Plane
from gequiv.interop.mujoco.parameters import TOLERANCE, asymmetries
from gequiv.interop.mujoco.robot import FREE, HINGE, SLIDE, NoMirror, Robot, as_model, label, mujoco
from gequiv.interop.mujoco.stepping import RobotState, mismatch

NORMALS = {"yz": (1, 0, 0), "xz": (0, 1, 0), "xy": (0, 0, 1)}
UNEXPLAINED = 0.01
"""A step that misses by more, in a robot whose parameters all agree, is itself named."""
MAX_UNEXPLAINED = 0.5
"""And past this it has no mirror."""


@dataclass(frozen=True, eq=False)
class Mirror:
    """How a robot's mirror moves its state and its controls, which `mirror` returns.

    Build the representation of an observation from its fields, with `+` and `select`, in the order
    of the observation's entries. Printing it gives a report of the pairs and of any asymmetries.

    Attributes:
        positions: The `Rep` that acts on `qpos - origin`, of dimension nq.
        velocities: The `Rep` that acts on `qvel`, and so on `qacc` and on forces at the joints, of
            dimension nv.
        actuators: The `Rep` that acts on `ctrl`, of dimension nu. It is None if the model has no
            actuators.
        vectors: The `Rep` that acts on a vector in the world's frame, such as a velocity or
            gravity. It also suits the frame of a trunk whose axes are the world's at rest.
        origin: An array of shape (nq,). It is all zeros unless the plane misses the world's origin
            or the sides match only at the joints' `ref`.
        pairs: A dict for each plane, which takes the name of each hinge or slide to its partner's
            name and their sign, 1 or -1.
        asymmetries: A sentence for each joint or parameter that is not symmetric.
        error: The largest gap between a step from a mirrored state and the mirrored step, as a
            share of what the step changes, over random states without contacts.
        contact_error: The same with contacts, whose points and friction cones MuJoCo may not
            place alike on both sides.

    Example:
        This cart slides sideways, and its observation is its position, its speed and gravity.

        >>> import numpy as np
        >>> from gequiv.interop.mujoco import mirror
        >>> robot = mirror('''
        ... <mujoco><worldbody>
        ...   <body><joint name="rail" type="slide" axis="0 1 0"/><geom size=".1"/></body>
        ... </worldbody></mujoco>''')
        >>> observation = robot.positions + robot.velocities + robot.vectors
        >>> observation.act(np.array([1.0, 2.0, 3.0, 4.0, 5.0]), 0).tolist()
        [-1.0, -2.0, 3.0, -4.0, 5.0]
    """

    positions: Rep
    velocities: Rep
    actuators: Rep | None
    vectors: Rep
    origin: np.ndarray
    pairs: tuple[dict[str, tuple[str, int]], ...]
    asymmetries: tuple[str, ...]
    error: float
    contact_error: float

    @property
    def group(self) -> Group:
        """The group that the planes' mirrors generate, in their order."""
        return self.vectors.group

    @property
    def pseudovectors(self) -> Rep:
        """The `Rep` that acts on an angular velocity or a torque in the world's frame."""
        return self.vectors.tensor(self.vectors.determinant())

    def __str__(self) -> str:
        lines = []
        for number, pairs in enumerate(self.pairs):
            lines.append(f"Mirror {number}:")
            shown = {}
            for joint, (partner, sign) in pairs.items():
                image = joint if sign > 0 else f"-{joint}"
                shown[frozenset((joint, partner))] = f"  {partner} <-> {image}"
            lines += shown.values()
        lines.append(
            f"A mirrored step is off by {self.error:.2g} of its size, and by "
            f"{self.contact_error:.2g} with contacts."
        )
        lines.append("Not symmetric:" if self.asymmetries else "All parameters are symmetric.")
        return "\n".join([*lines, *(f"  {line}" for line in self.asymmetries)])


def mirror(model: Any, *planes: str | ArrayLike, point: ArrayLike = (0, 0, 0)) -> Mirror:
    """Derive a robot's mirror symmetry from its model, and test it by stepping mirrored states.

    Use it to get the representations for a symmetric policy, without writing out permutations and
    signs. Joints are paired by their mirrored places and axes with all angles at zero, or else at
    their `ref`, and actuators by the forces that they put on them. Names play no part. Parameters
    that differ between the sides give a warning, and are listed in the result. So is a load on
    one side, however heavy. Tendons and equality constraints are tested by the stepping alone.

    Args:
        model: An MJCF file, its text, an `MjModel`, or a Brax environment or system.
        *planes: Each is "xz", "yz" or "xy", or a plane's normal of shape (3,). The default, "xz",
            swaps left and right of a robot that faces along x. Each further plane is another
            generator, as "yz" is for front and back.
        point: A point of shape (3,) that lies in the planes, for a robot that is fixed away from
            the origin. The default is the origin.

    Returns:
        A `Mirror`, with the actions on the robot's positions, velocities and controls.

    Raises:
        InputError: If the robot has no such mirror. It says which part has no image, and names a
            plane that would do, if there is one.

    Example:
        >>> from gequiv.interop.mujoco import mirror
        >>> robot = mirror('''
        ... <mujoco><worldbody>
        ...   <body pos="0 1 0"><joint name="left" axis="1 0 0"/><geom size=".1"/></body>
        ...   <body pos="0 -1 0"><joint name="right" axis="1 0 0"/><geom size=".1"/></body>
        ... </worldbody></mujoco>''')
        >>> robot.pairs
        ({'left': ('right', -1), 'right': ('left', -1)},)
        >>> robot.group.order, robot.asymmetries
        (2, ())
    """
    model = as_model(model)
    through = _vector("point", point)
    surfaces = [Plane(_normal(plane), through) for plane in planes or ["xz"]]
    if not model.njnt:
        raise InputError("This model has no joints, so a mirror has nothing to move.")
    try:
        sides = _paired(model, surfaces)
    except NoMirror as cause:
        where = " and ".join(map(repr, planes or ["xz"]))
        raise InputError(
            f"This robot has no mirror in {where}: {cause}. {_advice(model)}"
        ) from None
    vectors = Rep.from_matrices([plane.matrix for plane in surfaces])
    positions, velocities, controls = map(
        np.array, zip(*(side.matrices for side in sides), strict=True)
    )
    if uneven := list(dict.fromkeys(line for side in sides for line in side.asymmetries)):
        more = f", and {len(uneven) - 3} more in Mirror.asymmetries" if len(uneven) > 3 else ""
        warnings.warn(
            f"The robot is only roughly symmetric: {'; '.join(uneven[:3])}{more}.", stacklevel=2
        )
    return Mirror(
        positions=Rep.from_matrices(positions, group=vectors.group),
        velocities=Rep.from_matrices(velocities, group=vectors.group),
        actuators=Rep.from_matrices(controls, group=vectors.group) if model.nu else None,
        vectors=vectors,
        origin=sides[0].origin,
        pairs=tuple(side.pairs() for side in sides),
        asymmetries=tuple(uneven),
        error=max(side.error for side in sides),
        contact_error=max(side.contact_error for side in sides),
    )


class _PlaneMirror(NamedTuple):
    """What one plane does."""

    joints: Joints
    origin: np.ndarray
    matrices: RobotState
    asymmetries: list[str]
    error: float
    contact_error: float

    @classmethod
    def of(cls, robot: Robot, plane: Plane, is_loaded: bool) -> "_PlaneMirror":
        model, gravity = robot.model, robot.model.opt.gravity
        falls = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
        if falls and abs(gravity @ plane.normal) > TOLERANCE * np.linalg.norm(gravity):
            raise NoMirror("the mirror would turn gravity")
        joints = Joints(robot, plane, is_loaded)
        origin = np.where(_are_quaternions(model), 0.0, robot.qpos)
        positions, velocities = joints.matrices()
        actuators = Actuators(joints, partial(_moved, positions, origin), velocities)
        if np.allclose(velocities, np.eye(model.nv)):
            raise NoMirror("it moves within that plane, so the mirror would change nothing")
        matrices = RobotState(positions, velocities, actuators.matrix())
        uneven = asymmetries(joints, actuators)

        def mirrored(state: RobotState) -> RobotState:
            return RobotState(*map(_moved, matrices, (origin, 0, 0), state))

        error, joint = mismatch(robot, mirrored, contacts=False)
        contact_error, _ = mismatch(robot, mirrored, contacts=True)
        if not uneven and error > UNEXPLAINED:
            uneven.append(
                f"{label(model, 'joint', joint)} moves otherwise in the mirror, by "
                f"{error:.2g} of a step, perhaps through a tendon or an equality constraint"
            )
            if error > MAX_UNEXPLAINED:
                raise NoMirror(uneven[0])
        return cls(joints, origin, matrices, uneven, error, contact_error)

    def pairs(self) -> dict[str, tuple[str, int]]:
        model, partners = self.joints.robot.model, self.joints.partners
        names = [model.joint(joint).name or f"joint {joint}" for joint in range(model.njnt)]
        return {
            names[joint]: (names[partners[joint]], self.joints.sign(joint, partners[joint]))
            for joint in np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))).tolist()
        }


def _moved(matrix: np.ndarray, origin: Any, values: np.ndarray) -> np.ndarray:
    return matrix @ (values - origin) + origin


def _paired(model: Any, planes: list[Plane]) -> list[_PlaneMirror]:
    """In the first of the `_rests` in which the sides match, or else the best for the joints alone.

    If there is none, the first one's fault is raised.
    """
    rests = dict.fromkeys(map(tuple, _rests(model, planes[0].point)))
    robots = [Robot(model, np.array(qpos)) for qpos in rests]
    for robot in robots:
        with suppress(NoMirror):
            return [_PlaneMirror.of(robot, plane, is_loaded=False) for plane in planes]
    candidates, faults = [], []
    for robot in robots:
        try:
            candidates.append([_PlaneMirror.of(robot, plane, is_loaded=True) for plane in planes])
        except NoMirror as fault:
            faults.append(fault)
    if not candidates:
        raise faults[0]
    return min(candidates, key=lambda sides: sum(len(side.asymmetries) for side in sides))


def _rests(model: Any, point: np.ndarray) -> Iterator[np.ndarray]:
    """Poses that may be their own mirror image. Where a free body stands is no part of a robot."""
    scalars = model.jnt_qposadr[np.isin(model.jnt_type, (HINGE, SLIDE))]
    free = model.jnt_qposadr[model.jnt_type == FREE, None] + np.arange(7)
    for angles in (0, model.qpos0[scalars]):
        for turns in (model.qpos0[free[:, 3:]], [1, 0, 0, 0]):
            qpos = model.qpos0.copy()
            qpos[scalars], qpos[free[:, :3]], qpos[free[:, 3:]] = angles, point, turns
            yield qpos


def _are_quaternions(model: Any) -> np.ndarray:
    """(nq,)."""
    ends = np.append(model.jnt_qposadr[1:], model.nq)[~np.isin(model.jnt_type, (HINGE, SLIDE))]
    return np.isin(np.arange(model.nq), ends[:, None] - np.arange(1, 5))


def _advice(model: Any) -> str:
    """Try the coordinate planes, through the origin and through the middle of the first joints."""
    robot = Robot(model, model.qpos0)
    middle = robot.data.xanchor[robot.parents < 0].mean(axis=0)
    for name, normal in NORMALS.items():
        for point in (np.zeros(3), middle * normal + 0.0):
            with suppress(NoMirror):
                _paired(model, [Plane(np.array(normal, float), point)])
                shifted = f", point={tuple(point.round(6).tolist())}" if point.any() else ""
                return f"It has one in another plane: call mirror(model, {name!r}{shifted})."
    return (
        "Nor has it one in another plane of the axes. If it is meant to be symmetric, mend that "
        "part, or write the moves with Rep.from_permutations."
    )


def _normal(plane: str | ArrayLike) -> np.ndarray:
    if isinstance(plane, str):
        if (name := "".join(sorted(plane.lower()))) not in NORMALS:
            raise InputError(
                f'A plane is "xz", "yz", "xy" or a normal such as (0, 1, 0), not {plane!r}.'
            )
        return np.array(NORMALS[name], float)
    if not (normal := _vector("A plane's normal", plane)).any():
        raise InputError("A plane's normal cannot be zero. For left and right, give (0, 1, 0).")
    return normal / np.linalg.norm(normal)


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if (vector := np.array(values, float)).shape == (3,) and np.isfinite(vector).all():
            return vector
    raise InputError(f"{name} must be three finite numbers, not {values!r}.")
