import importlib.util
import warnings
from pathlib import Path

import numpy as np
import pytest

import gequiv as gq

mujoco = pytest.importorskip("mujoco")
from gequiv.interop.mujoco import mirror  # noqa: E402

LEG = """
<body name="{name}" pos="{x} {y} 0" euler="0 0 {turn}">
  <joint name="{name}_out" axis="{out} 0 0" range="{low} {high}"/>
  <geom type="capsule" fromto="0 0 0 0 0 -.3" size=".03"/>
  <body pos="0 0 -.3">
    <joint name="{name}_knee" type="{knee}" axis="0 1 0" damping="{damping}"/>
    <geom name="{name}_foot" type="sphere" pos="0 0 -.2" size=".05" {foot}/>
  </body>
</body>"""

NO_CONTACTS = '<option><flag contact="disable"/></option>'
SPRING = '<tendon><fixed stiffness="0.1"><joint joint="hr_knee" coef="1"/></fixed></tendon>'


def robot(root="<freejoint/>", at="0 0 .5", more="", knee="hinge", **right):
    """A quadruped. Its right legs are turned round in their own frames, as in many CAD models."""
    legs, motors = [], []
    for name, x, y in [("fl", 0.3, 0.2), ("fr", 0.3, -0.2), ("hl", -0.3, 0.2), ("hr", -0.3, -0.2)]:
        leg = {
            "turn": 180 * (y < 0),
            "out": 1,
            "low": -10,
            "high": 60,
            "damping": 0.1,
            "foot": "",
            "y": y,
        }
        leg |= right if name == "fr" else {}
        legs.append(LEG.format(name=name, x=x, knee=knee, **leg))
        motors.append(f'<motor name="{name}" joint="{name}_out" gear="{leg.get("gear", 5)}"/>')
    return f"""<mujoco><worldbody><geom type="plane" size="5 5 1"/>
      <body pos="{at}" >{root}<geom type="box" size=".3 .2 .05"/>{"".join(legs)}</body>
    </worldbody><actuator>{"".join(motors[::-1])}</actuator>{more}</mujoco>"""


@pytest.fixture(scope="module")
def even():
    return mirror(robot())


def places(model, qpos, qvel, ctrl):
    """An oracle that knows no joints: where the bodies' centres are after some steps."""
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    mujoco.mj_step(model, data, 10)
    return data.xipos[1:].copy()


def assert_mirrors(model, derived, tolerance=1e-9, point=0.0):
    rng, qpos = np.random.default_rng(5), model.qpos0.copy()
    mujoco.mj_integratePos(model, qpos, 0.1 * rng.normal(size=model.nv), 1)
    qvel, ctrl = rng.normal(size=model.nv), rng.uniform(-0.3, 0.3, model.nu)
    for s, matrix in enumerate(derived.vectors.generator_matrices()):
        wanted = (places(model, qpos, qvel, ctrl) - point) @ matrix.T + point
        moved = derived.positions.act(qpos - derived.origin, s) + derived.origin
        controls = derived.actuators.act(ctrl, s) if model.nu else ctrl
        got = places(model, moved, derived.velocities.act(qvel, s), controls)
        assert np.linalg.norm(got[:, None] - wanted, axis=-1).min(axis=0).max() < tolerance


def test_a_quadrupeds_mirror_is_the_one_worked_out_by_hand():
    derived = mirror(robot())
    legs, signs = [2, 3, 0, 1, 6, 7, 4, 5], [1, -1] * 4
    for rep, perm, sign in [
        (derived.positions, [*range(7), *np.add(legs, 7)], [1, -1, 1, 1, -1, 1, -1, *signs]),
        (derived.velocities, [*range(6), *np.add(legs, 6)], [1, -1, 1, -1, 1, -1, *signs]),
        (derived.actuators, [1, 0, 3, 2], [1] * 4),
        (derived.pseudovectors, [0, 1, 2], [-1, 1, -1]),
    ]:
        assert rep == gq.Rep.from_permutations([perm], [sign], group=derived.group)
    assert (derived.asymmetries, derived.origin.any()) == ((), False)
    assert max(derived.error, derived.contact_error) < 1e-9
    assert "fl_knee <-> -fr_knee" in str(derived)


@pytest.mark.parametrize(
    ("text", "planes", "point"),
    [
        (robot(knee="ball"), ["xz", "yz"], (0, 0, 0)),
        (robot(root="", at="1 2 .6", more=NO_CONTACTS), ["zx", (1, 0, 0)], (1, 2, 0)),
        (robot().replace('.5" >', '.5" euler="0 0 30">'), [(-0.5, 0.75**0.5, 0)], (0, 0, 0)),
        (robot().replace('.5" >', '.5" euler="0 0 30">'), [], (0, 0, 0)),
        (robot(knee="slide").replace('"fr_out"', '"fr_out" ref="20"', 1), [], (0, 0, 0)),
    ],
    ids=["balls and two planes", "fixed elsewhere", "a slanted plane", "facing aside", "ref"],
)
@pytest.mark.filterwarnings("ignore:The robot is only roughly")
def test_stepping_a_mirrored_state_gives_the_mirrored_bodies(text, planes, point):
    model = mujoco.MjModel.from_xml_string(text.replace(' range="-10 60"', ""))
    derived = mirror(model, *planes, point=point)
    assert derived.group.order == 2 ** max(1, len(planes))
    assert_mirrors(model, derived, point=np.array(point))


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (
            {"damping": 0.3},
            "joint 'fl_knee' and joint 'fr_knee': damping is 0.1 in the mirror, against 0.3",
        ),
        ({"high": 70}, "joint 'fl_out' and joint 'fr_out': range is [-0.1745 1.047] in the mirror"),
        ({"foot": 'density="1100"'}, "mass is 0.5236 in the mirror, against 0.576"),
        ({"foot": 'friction="2"'}, "geom 'fl_foot' and geom 'fr_foot': friction is [1 0.005"),
        ({"gear": 6}, "actuator 'fr' and actuator 'fl': gear is 6 in the mirror, against 5"),
        ({"y": -0.21}, "joint 'fl_out' and joint 'fr_out': the mirrored place is 0.01 away"),
        (
            {"more": SPRING},
            "_knee' moves otherwise in the mirror",
        ),
    ],
)
def test_what_is_not_symmetric_is_named(change, sentence, even):
    with pytest.warns(UserWarning, match="only roughly symmetric"):
        derived = mirror(robot(**change))
    assert sentence in derived.asymmetries[0]
    assert derived.velocities == even.velocities


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((robot(y=-0.5),), "has no mirror image. The nearest is .* away"),
        ((robot(low=-60, high=10),), "joint 'fl_out' has no mirror image.*the mirrored range"),
        (
            (robot().replace('<motor name="fr" joint="fr_out" gear="5"/>', ""),),
            "actuator 'fl' has no",
        ),
        (
            (robot(), "xy"),
            r"turn gravity\. It has one in another plane: call mirror\(model, 'yz'\)",
        ),
        ((robot(root="", at="1 2 .6"),), r"call mirror\(model, 'yz', point=\(1.0, 0.0, 0.0\)\)"),
        ((robot(), "left"), 'A plane is "xz"'),
        ((robot(), (0, 0, 0)), "cannot be zero"),
        (("<mujoco/>",), "no joints"),
        (("<mujoco><robot/></mujoco>",), "MuJoCo cannot load"),
        (("missing.xml",), "There is no file"),
        ((3,), "Give an MJCF file"),
    ],
)
def test_a_robot_with_no_mirror_is_refused_with_the_reason(given, message):
    with pytest.raises(gq.InputError, match=message):
        mirror(*given)


def test_opposed_muscles_are_each_others_image(tmp_path):
    (path := tmp_path / "arm.xml").write_text("""<mujoco><worldbody>
      <site name="left" pos="0 .1 0"/><site name="right" pos="0 -.1 0"/>
      <body><joint axis="1 0 0" range="-40 40"/><geom size=".05" pos="0 0 -.3"/>
        <site name="tip" pos="0 0 -.2"/></body>
    </worldbody><tendon>
      <spatial name="a"><site site="left"/><site site="tip"/></spatial>
      <spatial name="b"><site site="right"/><site site="tip"/></spatial>
    </tendon><actuator>
      <muscle tendon="a" lengthrange=".1 .3"/><muscle tendon="b" lengthrange=".1 .3"/>
    </actuator></mujoco>""")
    derived = mirror(path)
    assert derived.actuators.act([1, 2], 0).tolist() == [2, 1]
    assert derived.error < 1e-9


def test_a_dampers_control_keeps_its_sign():
    text = robot(turn=0, low=-60, high=10).replace("<motor", '<damper kv="0.1" ctrlrange="0 1"')
    derived = mirror(text)
    assert derived.velocities.act(np.eye(14)[6], 0)[8] == -1
    assert derived.actuators.act([1, 2, 3, 4], 0).tolist() == [2, 1, 4, 3]
    assert derived.error < 1e-9


def test_a_negative_gain_turns_the_control_round(even):
    usual = even.actuators.act([1, 2, 3, 4], 0)
    derived = mirror(robot().replace('<motor name="fr"', '<general gainprm="-1" name="fr"'))
    assert derived.actuators.act([1, 2, 3, 4], 0).tolist() == (usual * [1, 1, -1, -1]).tolist()
    assert derived.error < 1e-9


def shipped(package, pattern):
    spec = importlib.util.find_spec(package)
    return sorted(Path(spec.origin).parent.glob(pattern)) if spec else []


PLANES = {"inverted_pendulum": "yz", "inverted_double_pendulum": "yz"}
NONE = {
    "half_cheetah": "moves within that plane",
    "hopper": "moves within that plane",
    "pusher": "has no mirror image",
}


@pytest.mark.parametrize(
    "path",
    shipped("brax", "envs/assets/*.xml") + shipped("mujoco", "mjx/test_data/humanoid/humanoid.xml"),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_the_robots_that_ship_with_the_libraries(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file
    if path.stem in NONE:
        with pytest.raises(gq.InputError, match=NONE[path.stem]):
            mirror(path)
        return
    with warnings.catch_warnings(action="ignore"):
        derived = mirror(path, PLANES.get(path.stem, "xz"))
    text = path.read_text()
    if path.stem == "inverted_pendulum":  # its pole leans, so the oracle gets an upright one
        assert "body 'pole': the mirrored centre of mass" in derived.asymmetries[0]
        text = text.replace("0.001 0 0.6", "0 0 0.6")
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    assert_mirrors(model, derived, 1e-3 if derived.asymmetries else 1e-6)


@pytest.mark.parametrize("load", ["foot", "trunk"])
def test_a_heavy_load_on_one_side_leaves_the_mirror(load, even):
    aside = '<geom size=".05" pos="0 .2 0" mass="40" contype="0" conaffinity="0"/>'
    text = robot(foot='mass="9"') if load == "foot" else robot(root="<freejoint/>" + aside)
    with pytest.warns(UserWarning, match="only roughly symmetric"):
        derived = mirror(text)
    assert (derived.positions, derived.actuators) == (even.positions, even.actuators)
    [sentence] = derived.asymmetries
    assert ("against 9" if load == "foot" else "centre of mass") in sentence
