"""Whole listed groups, as `from_elements` takes them and as redundant generators."""

import itertools
import pickle

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.groups.enumerating import search
from tests import oracles


def lattice_symmetries(side):
    sites = np.arange(side**2).reshape(side, side)
    turns = [np.rot90(face, turn) for face in (sites, sites.T) for turn in range(4)]
    shifts = itertools.product(range(side), repeat=2)
    return np.array([np.roll(turn, shift, (0, 1)).ravel() for shift in shifts for turn in turns])


def tilted_icosahedral():
    frame = np.linalg.qr(np.sqrt(np.arange(1.0, 10)).reshape(3, 3) + np.eye(3))[0]
    return frame @ gq.groups.icosahedral().natural().matrices() @ frame.T


@pytest.mark.costly
@pytest.mark.parametrize("build", ["from_permutations", "from_elements"])
def test_all_symmetries_of_a_lattice_give_its_order_and_a_len(build):
    perms = lattice_symmetries(12)
    rep = getattr(gq.Rep, build)(perms)
    assert rep.group.order == len(perms) == 1152
    net = gq.nn.LEN(rep, [rep.group.regular()], rep, rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=144).astype(np.float32)
    images = np.asarray(net(x[perms]))  # the first permutation is the identity
    oracles.assert_close(images, images[0][perms], 1e-5)


def test_redundant_generators_add_few_products(monkeypatch):
    products = []
    number = search._PermutationElements.number
    monkeypatch.setattr(
        search._PermutationElements, "number", lambda *a: products.append(1) or number(*a)
    )
    perms = lattice_symmetries(10)
    assert gq.Rep.from_permutations(perms).group.order == 800
    assert 800 < len(products) < 10 * 800  # a search by all would take 800 each


@pytest.mark.parametrize("seed", range(4))
def test_redundant_generators_number_elements_and_count_weights_as_the_oracle(seed):
    rng = np.random.default_rng(seed)
    natural = oracles.random_group(rng).natural()
    listed = (oracles.skewed(natural, rng) if seed % 2 else natural).matrices()
    rep = gq.Rep.from_matrices(listed[rng.integers(len(listed), size=18)])
    np.testing.assert_allclose(rep.matrices(), oracles.elements(rep)[0], atol=1e-9)
    hidden = rep.group.regular() + rep.tensor(rep)
    assert gq.intertwiner_dim(rep, hidden) == oracles.character_count(rep, hidden)


def test_redundant_generators_keep_the_first_releases_fingerprints_and_layout():
    lattice = gq.Rep.from_permutations(lattice_symmetries(3)[::-1])
    solid = gq.Rep.from_matrices(tilted_icosahedral()[::-3].round(4))
    reps = [lattice.group.regular(), lattice.restrict(lattice.stabilizer(1)), solid]
    fingerprints = [rep.fingerprint for rep in reps]
    assert fingerprints == ["7a2764fca794200f", "9b70e9e66e94e218", "56ded1c57e0ca8d8"]
    sums = []
    for rep in (lattice, solid):
        layer = gq.nn.LENLinear(rep, rep.group.regular(), use_bias=False, rngs=nnx.Rngs(0))
        layer.kernel[...] = np.arange(1, layer.kernel.size + 1, dtype=np.float32)
        matrix = np.asarray(layer(np.eye(rep.dim, dtype=np.float32)), float)
        sums.append(matrix.ravel() @ np.sin(np.arange(matrix.size) ** 2))
    assert sums == pytest.approx([21.30726, -14.7342], rel=1e-5)


@pytest.mark.parametrize("wrong", [0, 1, 50, 127])
def test_one_wrong_image_among_redundant_generators_is_refused(wrong):
    perms = lattice_symmetries(4)
    group = gq.Rep.from_permutations(perms).group
    listed = gq.Rep.from_elements(perms).group
    signs = np.tile([1] * 4 + [-1] * 4, 16)  # whether it mirrors
    matrices = signs[:, None, None] * np.eye(2) + (1 - signs[:, None, None]) * [[0, 0.3], [0, 1]]
    for images in (signs[:, None, None], matrices):
        assert gq.Rep.from_matrices(images, group=group).dim == len(images[0])
        assert gq.Rep.from_elements(images, group=listed).dim == len(images[0])
        images = images.copy()
        images[wrong] *= -1
        with pytest.raises(gq.InputError, match="not a representation"):
            gq.Rep.from_matrices(images, group=group)
        with pytest.raises(gq.InputError, match="not a representation"):
            gq.Rep.from_elements(images, group=listed)


@pytest.mark.parametrize("name", ["C1", "C12", "S5", "B3", "Ih", "flips4", "lattice4x4"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_from_elements_picks_a_few_that_generate_the_list(name, dtype):
    listed = gq.groups.named(name).natural().matrices()
    rep = gq.Rep.from_elements(listed.astype(dtype))
    assert rep.group.num_generators <= 4
    (generated,) = oracles.elements(rep)
    assert len(generated) == len(listed) == rep.group.order
    assert np.abs(generated[:, None] - listed).max(axis=(2, 3)).min(axis=0).max() < 1e-6
    shuffled = np.random.default_rng(0).permutation(np.vstack([listed, listed[:3]]))
    assert gq.Rep.from_elements(shuffled.astype(dtype)) == rep


def test_the_picked_generators_are_a_format():
    rep = gq.Rep.from_elements(itertools.permutations(range(4)))
    assert rep.generators.perms.tolist() == [[1, 2, 3, 0], [0, 1, 3, 2]]
    signed = gq.Rep.from_elements([[0, 1], [1, 0]], signs=[[1, 1], [-1, -1]])
    assert signed == gq.Rep.from_permutations([[1, 0]], [[-1, -1]])


@pytest.mark.parametrize("missing", [0, 1, 59])
def test_a_list_that_is_not_closed_is_refused(missing):
    for listed in (lattice_symmetries(3), tilted_icosahedral()):
        with pytest.raises(gq.InputError, match="not closed"):
            gq.Rep.from_elements(np.delete(listed, missing, axis=0))
        with pytest.raises(gq.InputError, match="not closed"):
            gq.Rep.from_elements(np.concatenate([np.delete(listed, missing, axis=0), listed[2:3]]))
    with pytest.raises(gq.InputError, match="not closed.*from_permutations"):
        gq.Rep.from_elements(gq.groups.symmetric(50).generators.perms)


def test_a_second_representation_follows_the_list():
    matrices = np.random.default_rng(0).permutation(tilted_icosahedral())
    vectors = pickle.loads(pickle.dumps(gq.Rep.from_elements(matrices)))
    pairs = np.float32([np.kron(m, m) for m in matrices])
    second = gq.Rep.from_elements(pairs, group=vectors.group)
    np.testing.assert_allclose(second.matrices(), vectors.tensor(vectors).matrices(), atol=1e-6)
    assert gq.Rep.from_matrices(pairs, group=vectors.group, order=60) == second
    assert vectors.group.sign([1] * 60).is_trivial
    with pytest.raises(gq.InputError, match="not a representation"):
        vectors.group.sign([-1] * 60)
    with pytest.raises(gq.InputError, match="listed as 60 elements, but 59"):
        gq.Rep.from_elements(pairs[1:], group=vectors.group)
    with pytest.raises(gq.InputError, match="not made from a list"):
        gq.Rep.from_elements(pairs, group=gq.groups.icosahedral())


def test_a_list_too_long_for_a_cayley_graph_still_gives_an_order_and_layers():
    rep = gq.Rep.from_permutations(itertools.permutations(range(8)))
    assert (rep.group.order, gq.intertwiner_dim(rep, rep)) == (40320, 2)
    with pytest.raises(gq.LimitError, match="from_elements"):
        rep.group.regular()
