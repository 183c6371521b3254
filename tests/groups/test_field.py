"""`Field`, against NumPy's own turns and flips."""

import pickle

import jax
import numpy as np
import pytest

import gequiv as gq

SQUARE, HEXAGONAL = gq.groups.grid("square"), gq.groups.grid("hexagonal")
G = SQUARE.group


def drawn(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["numpy", "jit"])
def test_a_rectangle_turns_and_flips(wrap):
    field, x = gq.Field(SQUARE, G.trivial(2)), drawn(3, 4, 5, 2)
    assert np.array_equal(wrap(lambda x: field.act(x, 0))(x), np.rot90(x, -1, (1, 2)))
    assert np.array_equal(wrap(lambda x: field.act(x, 1))(x), np.flip(x, 2))


@pytest.mark.parametrize("generator", [0, 1])
def test_a_gradient_in_the_order_of_the_axes_is_a_field_of_vectors(generator):
    def gradient(x):
        return np.stack(np.gradient(x[..., 0]), axis=-1)

    x = drawn(4, 6, 1)
    moved = gq.Field(SQUARE, G.trivial()).act(x, generator)
    assert np.allclose(gradient(moved), gq.Field(SQUARE, SQUARE).act(gradient(x), generator))


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("chain", (4,)), ("rectangle", (3, 4)), ("cubic", (3, 3, 3)), ("hexagonal", (5, 5))],
)
def test_it_agrees_with_the_flattened_action(kind, shape, periodic):
    space = gq.groups.grid(kind)
    field, x = gq.Field(space, space, periodic=periodic), drawn(2, *shape, space.dim)
    flat = gq.groups.grid_cells(space, shape, periodic=periodic).tensor(space)
    for generator in range(space.group.num_generators):
        wanted = flat.act(x.reshape(2, -1), generator).reshape(x.shape)
        assert np.allclose(field.act(x, generator), wanted)


def test_it_is_a_value():
    field = gq.Field(SQUARE, G.regular())
    assert {field, pickle.loads(pickle.dumps(field))} == {gq.Field(SQUARE, G.regular())}
    others = [gq.Field(SQUARE, G.regular(), periodic=True), gq.Field(SQUARE, SQUARE), G.regular()]
    assert len({each.fingerprint for each in [field, *others]}) == 4
    assert field.fingerprint == "e216c56cad74a256"


def test_bad_arguments_are_refused():
    with pytest.raises(gq.InputError, match="different groups"):
        gq.Field(SQUARE, HEXAGONAL)
    with pytest.raises(gq.InputError, match="not on its cells"):
        gq.Field(G.regular(), SQUARE)
    with pytest.raises(gq.InputError, match=r"Give shape \(..., side, side, 2\)"):
        gq.Field(SQUARE, SQUARE).act(drawn(5, 2), 0)
    with pytest.raises(gq.InputError, match="odd for a hexagon"):
        gq.Field(HEXAGONAL, HEXAGONAL).act(drawn(4, 4, 2), 0)
    with pytest.raises(gq.InputError, match="Expected a representation"):
        gq.symmetrize_moments(gq.Field(SQUARE, SQUARE), drawn(3, 3, 2), drawn(3, 3, 2))
