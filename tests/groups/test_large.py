"""Groups too large to list: their orders, what works without a list, and the limits."""

import math

import numpy as np
import pytest
from flax import nnx
from sympy.combinatorics import Permutation, PermutationGroup

import gequiv as gq
from gequiv import memory
from gequiv.groups.enumerating import order, search


def anonymous(rep):
    """The group of a representation's images, which knows no order."""
    return gq.Rep.from_permutations(rep.generators.perms, rep.generators.signs).group


def test_the_order_of_the_signed_permutations_of_128_features():
    group = anonymous(gq.groups.signed_permutations(128).natural())
    assert group.order == 2**128 * math.factorial(128)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: gq.groups.symmetric(2000).natural(), math.factorial(2000)),
        (lambda: gq.groups.alternating(301).natural(), math.factorial(301) // 2),
        (lambda: 3 * gq.groups.symmetric(200).natural(), math.factorial(200)),
        (lambda: gq.groups.sign_flips(100).natural(), 2**100),
        (lambda: gq.Rep.from_cycles([[(i, i + 1)] for i in range(99)]), math.factorial(100)),
        (
            lambda: gq.groups.named("S40 x A30").natural(),
            math.prod(map(math.factorial, (40, 30))) // 2,
        ),
    ],
    ids=["S2000", "A301", "three copies", "flips", "neighbours", "product"],
)
def test_known_orders_from_generators(build, expected):
    assert anonymous(build()).order == expected


@pytest.mark.parametrize("seed", range(60))
def test_orders_agree_with_sympy(seed):
    """Signs, kept blocks and small supports keep these groups short of the symmetric one."""
    rng = np.random.default_rng(seed)
    blocks, size = (1, 9) if seed % 3 == 0 else rng.integers(2, 5, 2)
    perms = []
    for _ in range(rng.integers(2, 6)):
        grid = np.arange(blocks * size).reshape(blocks, size)
        grid = rng.permutation(grid) if rng.random() < 0.5 else grid
        grid[0] = rng.permutation(grid[0])
        perms.append(grid.ravel())
    signs = rng.choice([1, -1], np.shape(perms), p=[[1, 0], [0.9, 0.1]][seed % 2])
    if seed % 4 == 1:
        signs[:, 0] *= signs.prod(axis=1)
    rep = gq.Rep.from_permutations(perms, signs)
    axes = np.vstack([np.eye(rep.dim), -np.eye(rep.dim)])
    moves = [(axes @ m.T @ axes.T).argmax(axis=1).tolist() for m in rep.generator_matrices()]
    expected = PermutationGroup([Permutation(move) for move in moves]).order()
    assert order.unlisted_order(rep.generators) == expected


def test_an_order_past_the_budget_is_refused(monkeypatch):
    monkeypatch.setattr(order, "MAX_WORK", 10**7)
    group = anonymous(gq.groups.signed_permutations(128).natural())
    with pytest.raises(gq.LimitError, match="10,000,000 steps.*Leave out order="):
        _ = group.order


def test_a_wrong_order_of_thousands_of_digits_is_worded():
    with pytest.raises(gq.InputError, match=r"order about 10\^5736, not 2"):
        gq.Rep.from_permutations(gq.groups.symmetric(2000).generators.perms, order=2)


def test_building_hashing_and_layers_list_nothing(monkeypatch):
    monkeypatch.setattr(search, "_search", None)
    monkeypatch.setattr(order, "_Budget", None)
    rep, same = (gq.Rep.from_cycles([[(0, 1)], [range(101)]]) for _ in range(2))
    assert len({rep, same, gq.Rep.from_json(rep.to_json())}) == 1
    net = gq.nn.LEN(rep, [2 * rep], rep, rngs=nnx.Rngs(0))
    x = np.linspace(-1, 1, 101, dtype=np.float32)
    shuffle = np.random.default_rng(0).permutation(101)
    y, moved = np.asarray(net(np.stack([x, x[shuffle]])))
    np.testing.assert_allclose(moved, y[shuffle], atol=1e-5)


def test_has_at_most_is_exact_whether_or_not_the_order_is_known():
    named = gq.groups.symmetric(5)
    for group in (named, anonymous(named.natural())):
        assert (group.has_at_most(119), group.has_at_most(120)) == (False, True)


def test_what_needs_the_elements_is_refused():
    group = gq.groups.signed_permutations(128)
    shifts = gq.groups.cyclic(128)
    for call in (group.regular, group.subgroups, lambda: group.cosets(shifts)):
        with pytest.raises(gq.LimitError, match=r"about 10\^254.*only the generators"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gq.groups.cyclic(10**10), "10,000,000,000 features.*16,777,216"),
        (lambda: gq.groups.symmetric(10**6 + 1), "1,000,001 points.*1,000,000"),
        (lambda: gq.groups.sign_flips(10**6), "1,000,000,000,000 entries"),
        (lambda: gq.groups.lattice((10**5, 10**5)), "10,000,000,000 features"),
        (lambda: gq.groups.board(10**5), "10,000,000,000 features"),
        (lambda: gq.groups.klein().trivial(10**12), "1,000,000,000,000 features"),
        (lambda: 10**12 * gq.groups.klein().natural(), "4,000,000,000,000 features"),
        (lambda: gq.groups.cyclic(10**5).natural().generator_matrices(), "10,000,000,000 entries"),
        (lambda: gq.intertwiner_dim(*[gq.groups.cyclic(6000).natural()] * 2), "36,000,000 entries"),
        (lambda: gq.groups.named("S7 x C2").multiplication_table(), "10,080.*5,040"),
    ],
)
def test_limits_give_the_size_needed(call, message):
    with pytest.raises(gq.LimitError, match=message):
        call()


def test_sizes_within_the_limits_but_past_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**26)
    rep = gq.groups.cyclic(4001).natural()
    for call in (
        lambda: rep.tensor(rep),
        lambda: gq.intertwiner_dim(rep, rep),
        rep.generator_matrices,
    ):
        with pytest.raises(gq.LimitError, match="GiB"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["B256", "lattice64x64"])
def test_the_budget_reaches_as_far_as_the_manual_says(name):
    group = gq.groups.named(name)
    assert anonymous(group.natural()).order == group.order


def test_the_order_of_one_long_cycle():
    signs = np.ones((1, 9000))
    signs[0, 0] = -1
    assert gq.Rep.from_cycles([[range(9000)]]).group.order == 9000
    assert gq.Rep.from_cycles([[range(9000)]], signs=signs).group.order == 18_000
