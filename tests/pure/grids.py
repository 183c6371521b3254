"""Grids, and plain operations on them in NumPy, which the layers are tested against."""

import jax
import numpy as np

import gequiv as gq
from tests import oracles

CHAIN, RECTANGLE, SQUARE, HEXAGONAL, CUBIC = map(
    gq.groups.grid, ("chain", "rectangle", "square", "hexagonal", "cubic")
)
D4 = SQUARE.group
ONE = D4.trivial()
DIAGONAL = gq.Rep.from_permutations([[1, 0]])
ANTIDIAGONAL = gq.Rep.from_matrices([[[0, -1], [-1, 0]]])
LEFT_RIGHT = gq.Rep.from_matrices([[[1, 0], [0, -1]]])
SHEARED = gq.Rep.from_matrices([[[1, 1], [0, -1]]])
UNFAITHFUL = gq.Rep.from_matrices([[[-1]], [[1]]], group=D4)


def images(matrices, shape, cell, about):
    """A cell under each matrix, or None where that is no cell. `about` is "centre" or "zero"."""
    if about == "zero":
        return [tuple(np.rint(m @ cell).astype(int) % shape) for m in matrices]
    centre = (np.array(shape) - 1) / 2
    places = matrices @ (cell - centre) + centre
    lands = ((places % 1 == 0) & (places >= 0) & (places < shape)).all(axis=1)
    return [tuple(p.astype(int)) if ok else None for p, ok in zip(places, lands, strict=True)]


def moved(x, matrices, features, about="centre", chosen=None):
    """g.x for each element, from (batch, *grid, features). Cells that can leave become zero.

    A group of turns and mirrors moves the whole array, and may exchange its sides.
    """
    numbers, shape = range(len(matrices)) if chosen is None else chosen, x.shape[1:-1]
    if np.allclose(np.abs(matrices).sum(axis=1), 1):
        return [turned(x, matrices[g], about) @ features[g].T for g in numbers]
    out = np.zeros((len(numbers), *x.shape), x.dtype)
    for cell in np.ndindex(shape):
        if None not in (places := images(matrices, shape, np.array(cell), about)):
            for image, g in zip(out, numbers, strict=True):
                image[:, *places[g]] = x[:, *cell] @ features[g].T
    return list(out)


def turned(x, matrix, about):
    x = x.transpose(0, *np.abs(matrix).argmax(axis=1) + 1, -1)
    for axis in np.flatnonzero(matrix.sum(axis=1) < 0) + 1:
        x = np.roll(np.flip(x, axis), about == "zero", axis)
    return x


def windows(x, size, strides, padding, dilation=1, fill=0):
    """(batch, *grid, *size, features), padded as Flax does."""
    span, axes = (np.array(size) - 1) * dilation + 1, range(1, len(size) + 1)
    if mode := {"CIRCULAR": "wrap", "REFLECT": "reflect"}.get(padding):
        x = np.pad(x, [(0, 0), *(((k - 1) // 2, k // 2) for k in span), (0, 0)], mode)
    else:
        if isinstance(padding, str):
            padding = jax.lax.padtype_to_pads(x.shape[1:-1], span, strides, padding)
        x = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(x, span, tuple(axes))
    view = np.moveaxis(view, len(size) + 1, -1)
    steps = (*strides, *np.broadcast_to(dilation, len(size)))
    return view[:, *(slice(None, None, step) for step in steps)]


def plain(x, kernel, strides, padding, dilation=1):
    """A cross-correlation."""
    cells = windows(x, kernel.shape[:-2], strides, padding, dilation)
    return np.tensordot(cells, kernel, kernel.ndim - 1)


def group_average(function, x, space, rep_in, rep_out, about="centre"):
    """The mean of g^-1 function(g.x)."""
    matrices, ins, outs = oracles.elements(space, rep_in, rep_out)
    inverses = np.rint(np.linalg.inv(matrices)), np.linalg.inv(outs)
    each = enumerate(moved(x, matrices, ins, about))
    return np.mean([moved(function(image), *inverses, about, [g])[0] for g, image in each], axis=0)


def commutes(function, space, shape, about, masked, rng):
    """Whether a function of one invariant feature commutes with the group on such a grid."""
    (matrices,) = oracles.elements(space)
    ones = np.ones((len(matrices), 1, 1))
    xs = moved(rng.normal(size=(1, *shape, 1)), matrices, ones, about)
    try:
        ys = [function(image) for image in xs]
    except ValueError:  # no window fits
        return False
    wanted = moved(ys[0], matrices, ones, about)
    kept = moved(np.ones_like(ys[0]), matrices, ones, about)
    if not masked and not all(image.all() for image in (*xs, *kept)):
        return False
    return wanted[0].any() and all(
        y.shape == image.shape and np.allclose(y * mask, image)
        for y, image, mask in zip(ys, wanted, kept, strict=True)
    )


def mixed(space, rng):
    """Invariant, signed and non-orthogonal features."""
    return space.group.trivial() + space.determinant() + oracles.skewed(space, rng)
