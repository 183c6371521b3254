import numpy as np
import pytest

from gequiv.data import check_symmetry
from tests.symmetry import gaits, scenarios

NAMES = [*(f"q{i}" for i in range(14)), "forward", "sideways", "yaw", "left", "right"]


@pytest.mark.parametrize(("seed", "wrong"), [(0, ()), (2, ()), (0, (1,)), (2, (2, 3, 4))])
def test_on_a_gait_exactly_the_wrong_signs_are_named(seed, wrong):
    x, y = gaits.recording(600, seed)
    (verdict,) = check_symmetry(x, y, gaits.STATE, gaits.targets(wrong), names=NAMES)
    assert (verdict.outcome, verdict.suspects) == ("cannot tell", wrong)
    assert [
        name
        for name in NAMES[14:]
        if f"{name} (-0." in verdict.text or f"{name} (-1." in verdict.text
    ] == [NAMES[14 + i] for i in wrong]
    assert ("a hint and no proof" in verdict.text) == bool(wrong)


def test_a_curve_that_misleads_a_straight_line_raises_no_suspicion():
    x = np.random.default_rng(0).normal([1, -1], size=(600, 2))
    y = scenarios.wavy(x)
    slopes = np.linalg.lstsq(x - x.mean(0), y - y.mean())[0]
    assert np.corrcoef(x[:, ::-1] @ slopes, y)[0, 1] < -0.5
    assert check_symmetry(x, y, scenarios.SWAP)[0].suspects == ()


def test_an_energy_is_not_taken_for_an_odd_target():
    x, _ = gaits.recording(1500, 0)
    assert check_symmetry(x, gaits.energies(x), gaits.STATE)[0].suspects == ()


def test_a_disagreement_blames_the_targets_that_its_repair_does():
    x = np.random.default_rng(0).normal(size=(300, 2))
    (verdict,) = check_symmetry(x, x @ [[1, 1], [1, -1]], scenarios.SWAP)
    assert (verdict.outcome, verdict.suspects) == ("disagrees", (1,))
