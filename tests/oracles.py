"""Slow, plain NumPy versions of what the package computes, and random examples to try them on."""

import jax
import numpy as np

import gequiv as gq

QUATERNION = [
    [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]],
    [[0, 0, -1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, -1, 0, 0]],
]


def doubled(values):
    """In float64, or in complex128 if they are complex."""
    return np.asarray(values, complex if np.iscomplexobj(values) else float)


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def elements(*reps):
    """Each element's matrix under each representation, by closing the generators under products."""
    stacks = [rep.generator_matrices() for rep in (reps[0].group.natural(), *reps)]
    found = [[np.eye(stack.shape[1]) for stack in stacks]]
    for element in found:
        for letter in range(len(stacks[0])):
            product = [
                stack[letter] @ matrix for stack, matrix in zip(stacks, element, strict=True)
            ]
            if not any(np.abs(product[0] - other[0]).max() < 1e-6 for other in found):
                found.append(product)
    return [np.array(images) for images in zip(*found, strict=True)][1:]


def character_count(rep_in, rep_out):
    traces = [np.trace(images, axis1=1, axis2=2) for images in elements(rep_in, rep_out)]
    return round((traces[0] * traces[1]).mean())


def worst_error(function, rep_in, rep_out, x):
    """The relative equivariance error, worst over every element."""
    ins, outs = elements(rep_in, rep_out)
    y = doubled(function(x))
    moved = doubled(function(np.einsum("gij,nj->gni", ins, x).astype(x.dtype)))
    gaps = moved - np.einsum("gij,nj->gni", outs, y)
    return np.sqrt(np.square(np.abs(gaps)).sum(axis=(1, 2))).max() / max(np.linalg.norm(y), 1e-30)


def averaged_net(w, b, a, x, rep_in, rep_out, sigma):
    total = 0
    ins, outs = elements(rep_in, rep_out)
    for g, phi in zip(ins, outs, strict=True):
        total = total + sigma(x @ g.T @ w.T + b) @ a @ np.linalg.inv(phi).T
    return total / (len(ins) * len(w))


def mean_squares(x, rep):
    """Each feature's |value|^2, averaged over the images of its row and over its orbit."""
    squares = np.square(np.abs(np.einsum("gij,nj->gni", elements(rep)[0], x))).mean(axis=0)
    for orbit in rep.orbits():
        squares[:, orbit] = squares[:, orbit].mean(axis=1, keepdims=True)
    return squares


def skewed(rep, rng):
    """The same representation in a random basis that is not orthogonal."""
    change = np.linalg.qr(rng.normal(size=(rep.dim, rep.dim)))[0] * rng.uniform(0.7, 1.4, rep.dim)
    matrices = change @ rep.generator_matrices() @ np.linalg.inv(change)
    return gq.Rep.from_matrices(matrices, group=rep.group)


def random_group(rng):
    """A non-abelian group of order at most 48, from two random signed permutations."""
    while True:
        size = rng.integers(3, 5)
        perms = [rng.permutation(size) for _ in range(2)]
        signs = rng.choice([1, -1], (2, size)) if rng.random() < 0.6 else None
        if (np.array(perms) == np.arange(size)).all():
            continue  # abelian
        rep = gq.Rep.from_permutations(perms, signs)
        a, b = rep.generator_matrices()
        if not np.array_equal(a @ b, b @ a) and rep.group.order <= 48:
            return rep.group


def random_rep(group, rng, permutation=False):
    """Several channels of a few kinds of block, shuffled."""
    subgroups = group.subgroups()
    kinds = [group.cosets(subgroups[rng.integers(len(subgroups))]) for _ in range(2)]
    if not permutation:
        natural, sign = group.natural(), group.natural().determinant()
        kinds += [natural, sign, skewed(natural, rng), kinds[0].tensor(sign)]
    rep = sum(int(rng.integers(1, 4)) * kinds[i] for i in rng.integers(len(kinds), size=3))
    shuffle = rng.permutation(rep.dim)
    return gq.Rep.from_matrices(rep.generator_matrices()[:, shuffle][:, :, shuffle], group=group)


def dense_net(layers, x, sigma):
    """A stack of (W, b) in float64."""
    for number, (matrix, bias) in enumerate(layers):
        x = (sigma(x) if number else x) @ doubled(matrix) + doubled(bias)
    return x


def random_like(tree, rng):
    """Parameters of the same shapes with no zeros, so that biases are tested too."""

    def drawn(like):
        values = rng.normal(size=like.shape)
        if like.dtype.kind == "c":
            values = (values + 1j * rng.normal(size=like.shape)) / 2
        return (0.5 * values).astype(like.dtype)

    return jax.tree.map(drawn, tree)


def assert_close(got, wanted, tolerance):
    """Each leaf agrees to `tolerance` of the largest entry that the wanted leaf has."""
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        a, b = doubled(a), doubled(b)
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=1e-30))
