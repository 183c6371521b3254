"""Name what differs between the two sides of a robot whose parts do pair up."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gequiv.interop.mujoco.actuators import Actuators
from gequiv.interop.mujoco.joints import Joints, mirrored_range
from gequiv.interop.mujoco.robot import HINGE, SLIDE, WORLD, Robot, label, mujoco

TOLERANCE = 1e-3
"""Of a parameter's size, of the robot's for a distance, and in radians for an angle."""


def asymmetries(joints: Joints, actuators: Actuators) -> list[str]:
    """A sentence for each parameter."""
    wind = joints.robot.model.opt.wind
    sentences = [*_of_joints(joints), *_of_bodies(joints), *_of_geoms(joints)]
    sentences += _of_actuators(joints.robot.model, actuators)
    sentences += _compared("the air", {"wind": (joints.plane.matrix @ wind, wind)})
    return list(dict.fromkeys(sentences))


def _of_joints(joints: Joints) -> Iterator[str]:
    model = joints.robot.model
    for one, other in _pairs(joints.partners):
        pair, sign = [one, other], joints.sign(one, other)
        who = _both(model, "joint", one, other)
        springs = np.zeros(2)
        if model.jnt_type[one] in (HINGE, SLIDE) and (model.jnt_stiffness[pair] > 0).all():
            springs = (model.qpos_spring - joints.robot.qpos)[model.jnt_qposadr[pair]]
        forces = model.jnt_actfrcrange[pair]
        values = {
            "range": joints.ranges(one, other),
            "stiffness": model.jnt_stiffness[pair],
            "springref": springs * [sign, 1],
            "actuatorfrcrange": (mirrored_range(forces[0], sign), forces[1]),
        }
        for name in ("damping", "armature", "frictionloss"):
            values[name] = getattr(model, f"dof_{name}")[model.jnt_dofadr[pair]]
        yield from _compared(who, values)
        gaps = joints.gaps(one, other)
        if gaps.axis > TOLERANCE:
            yield f"{who}: the mirrored axis is {np.degrees(gaps.axis):.2g} degrees off"
        if gaps.place > TOLERANCE * joints.robot.size:
            yield f"{who}: the mirrored place is {gaps.place:.2g} away"


def _of_bodies(joints: Joints) -> Iterator[str]:
    """Bodies that are welded together count as one."""
    robot, plane = joints.robot, joints.plane
    for one, other in _pairs(joints.partners):
        mass, centre, inertia = _inertial(robot, one)
        other_mass, other_centre, other_inertia = _inertial(robot, other)
        who = _both(robot.model, "body", *robot.model.jnt_bodyid[[one, other]].tolist())
        gap = np.linalg.norm(plane.image(centre) - other_centre)
        if not _agree(mass, other_mass):
            yield from _compared(who, {"mass": (mass, other_mass)})
        elif mass and gap > TOLERANCE * robot.size:
            yield f"{who}: the mirrored centre of mass is {gap:.2g} away"
        elif not _agree(moved := plane.matrix @ inertia @ plane.matrix, other_inertia):
            share = np.abs(moved - other_inertia).max() / np.abs(other_inertia).max()
            yield f"{who}: the mirrored inertia is {share:.2%} off"


def _inertial(robot: Robot, joint: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The mass, centre and inertia of all for which a joint is the last."""
    model, data = robot.model, robot.data
    bodies = robot.movers == joint
    masses, frames = model.body_mass[bodies], data.ximat[bodies].reshape(-1, 3, 3)
    centre = masses @ data.xipos[bodies] / (masses.sum() or 1)
    arms = data.xipos[bodies] - centre
    spread = (masses * arms.T) @ arms
    about_centres = np.einsum("bik,bk,bjk->ij", frames, model.body_inertia[bodies], frames)
    return masses.sum(), centre, about_centres + np.trace(spread) * np.eye(3) - spread


def _of_geoms(joints: Joints) -> Iterator[str]:
    """Those that collide. A shape is known by its kind, its centre and its bounding box."""
    robot, plane, model = joints.robot, joints.plane, joints.robot.model
    frames, boxes = robot.data.geom_xmat.reshape(-1, 3, 3), model.geom_aabb.reshape(-1, 2, 3)
    centres = robot.data.geom_xpos + np.einsum("gij,gj->gi", frames, boxes[:, 0])
    shapes = np.einsum("gik,gk,gjk->gij", frames, boxes[:, 1], frames)
    collides = (model.geom_contype | model.geom_conaffinity).astype(bool)
    collides[np.append(model.pair_geom1, model.pair_geom2)] = True
    movers = robot.movers[model.geom_bodyid]
    for one in np.flatnonzero(collides).tolist():
        if model.geom_type[one] == int(mujoco.mjtGeom.mjGEOM_PLANE):
            if abs(frames[one, :, 2] @ plane.normal) < TOLERANCE:
                continue
            others = np.empty(0, int)
        else:
            is_alike = collides & (model.geom_type == model.geom_type[one])
            others = np.flatnonzero(is_alike & (movers == joints.partners[movers[one]]))
        gaps = np.linalg.norm(centres[others] - plane.image(centres[one]), axis=1)
        mirrored_shape = plane.matrix @ shapes[one] @ plane.matrix
        gaps += np.abs(shapes[others] - mirrored_shape).max((1, 2), initial=0)
        if gaps.min(initial=np.inf) > TOLERANCE * robot.size:
            yield f"{label(model, 'geom', one)}: no shape that collides is its mirror image"
            continue
        pair = sorted([one, int(others[gaps.argmin()])])
        names = ("friction", "condim", "margin", "solref", "solimp")
        values = {name: getattr(model, f"geom_{name}")[pair] for name in names}
        yield from _compared(_both(model, "geom", *pair), values)


def _of_actuators(model: Any, actuators: Actuators) -> Iterator[str]:
    for one, other in _pairs(actuators.partners):
        pair, direction = [one, other], actuators.direction(one, other)
        biases, forces = model.actuator_biasprm[pair], model.actuator_forcerange[pair]
        biases[0, 0] *= direction
        values = {
            "gear": actuators.leverage(one, other),
            "gainprm": np.abs(model.actuator_gainprm[pair]),
            "biasprm": biases,
            "dynprm": model.actuator_dynprm[pair],
            "ctrlrange": actuators.ranges(one, other),
            "forcerange": (mirrored_range(forces[0], direction), forces[1]),
        }
        yield from _compared(_both(model, "actuator", one, other), values)


def _pairs(partners: dict[int, int]) -> list[tuple[int, int]]:
    return [(one, other) for one, other in sorted(partners.items()) if WORLD < one <= other]


def _both(model: Any, kind: str, one: int, other: int) -> str:
    return " and ".join(label(model, kind, part) for part in dict.fromkeys((one, other)))


def _compared(who: str, values: dict[str, Any]) -> Iterator[str]:
    """Each value is the first part's, as the mirror shows it, and the second part's."""
    for name, (one, other) in values.items():
        if not _agree(one, other):
            yield f"{who}: {name} is {_spelt(one)} in the mirror, against {_spelt(other)}"


def _agree(one: ArrayLike, other: ArrayLike) -> bool:
    both = np.abs(np.array([one, other], float))
    size = both[np.isfinite(both)].max(initial=0)
    return np.allclose(one, other, rtol=0, atol=TOLERANCE * size + 1e-12)


def _spelt(values: ArrayLike) -> str:
    numbers = np.atleast_1d(values) + 0.0
    shown = [f"{number:.4g}" for number in numbers[: max(2, len(np.trim_zeros(numbers, "b")))]]
    return shown[0] if len(shown) == 1 else f"[{' '.join(shown)}]"
