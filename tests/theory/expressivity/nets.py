"""Nets with known properties, built and checked without the tools under test."""

from functools import cache

import numpy as np

import gequiv as gq
from gequiv.theory import ReluNet
from tests import oracles

KLEIN = gq.Rep.from_matrices([[[0, 1], [1, 0]], [[-1, 0], [0, -1]]])
FLIP = gq.Rep.from_matrices([[[-1]]])
SWAP = gq.Rep.from_permutations([[1, 0]])
S3 = gq.groups.symmetric(3).natural()
HEXAGON = ReluNet([[1, 0], [0, -1], [-1, 1]], [1, 1, 1])
HEXAGON_LEN = ReluNet([[1, 0], [0, 1], [-1, 0], [0, -1], [1, -1], [-1, 1]], [0.5] * 6)

NON_ABELIAN = {
    "S3": S3,
    "S4": gq.groups.symmetric(4).natural(),
    "D4": gq.groups.plane_rotations(4, reflections=True),
    "D5": gq.groups.plane_rotations(5, reflections=True),
    "Q8": gq.Rep.from_matrices(oracles.QUATERNION),
    "T+1": (lambda group: group.natural() + group.trivial())(gq.groups.tetrahedral()),
    "2 D3+sign": (lambda rep: 2 * rep + rep.group.sign())(gq.groups.dihedral(3).natural()),
}

elements = cache(oracles.elements)


def gaussian_rule(count=360):
    """Exact in the radius for nets without biases, and the midpoint rule in the angle."""
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    return 2**0.5 * np.column_stack([np.cos(angles), np.sin(angles)])


def average(function, rep_in, rep_out=None):
    """The group average of a function."""

    def averaged(x):
        outputs = rep_out or rep_in.group.trivial(function(x).shape[-1])
        pairs = zip(*elements(rep_in, outputs), strict=True)
        return np.mean([function(x @ g.T) @ np.linalg.inv(phi).T for g, phi in pairs], axis=0)

    return averaged


def assert_same_function(function, reference, dim, tolerance=1e-11, scale=1.0):
    x = np.random.default_rng(7).normal(size=(200, dim)) * np.geomspace(0.1, 10, 200)[:, None]
    expected = np.asarray(reference(x * scale))
    gaps = np.abs(function(x * scale) - expected).max(axis=0)
    assert (gaps <= tolerance * np.abs(expected).max(axis=0)).all(), gaps


def assert_closed(net, rep_in, rep_out=None, tolerance=1e-12):
    """Every element maps each neuron, with its bias and its output weights, to a neuron."""
    rep_out = rep_out or rep_in.group.trivial(net.beta.shape[1])
    parts = [net.alpha, net.bias[:, None], net.beta]
    for g, phi in zip(*elements(rep_in, rep_out), strict=True):
        moved = [net.alpha @ g, parts[1], net.beta @ np.linalg.inv(phi).T]
        matches = np.ones((net.width, net.width), bool)
        for image, rows in zip(moved, parts, strict=True):
            gaps = np.abs(image[:, None] - rows).max(axis=2)
            matches &= gaps <= tolerance * np.abs(image).max(axis=1, keepdims=True)
        assert matches.any(axis=1).all()


def random_net(rng, width, inputs, outputs):
    alpha, beta = rng.normal(size=(width, inputs)), rng.normal(size=(width, outputs))
    return ReluNet(alpha, beta, rng.normal(size=width), rng.normal(size=outputs))


def disguised(net, rng, spread=1.0):
    """The same neurons, shuffled and each rescaled by up to 10 ** spread."""
    order = rng.permutation(net.width)
    c = 10 ** rng.uniform(-spread, spread, (net.width, 1))
    alpha, beta, bias = net.alpha * c, net.beta / c, net.bias * c[:, 0]
    return ReluNet(alpha[order], beta[order], bias[order], net.output_bias)


def rounded(net):
    arrays = (net.alpha, net.beta, net.bias, net.output_bias)
    return ReluNet(*(array.astype(np.float32) for array in arrays))


def random_len(rng, rep_in, rep_out, orbits=2):
    """Full orbits. Those of a channel that an element fixes hold repeats."""
    ins, outs = elements(rep_in, rep_out)
    net = random_net(rng, orbits, rep_in.dim, rep_out.dim)
    alpha = np.einsum("mi,gij->mgj", net.alpha, ins).reshape(-1, rep_in.dim)
    beta = np.einsum("mk,gjk->mgj", net.beta, np.linalg.inv(outs)).reshape(-1, rep_out.dim)
    return ReluNet(alpha, beta, np.repeat(net.bias, len(ins)), outs.mean(axis=0) @ net.output_bias)


def random_gen(rng, rep, outputs, biases):
    """An invariant net with one neuron to a boundary hyperplane, facing either way, and cancelling
    pairs that repair its linear part. Returns it and its number of boundary hyperplanes.
    """
    (ins,) = elements(rep)
    neurons = []
    for _ in range(rng.integers(0, 3)):
        channel, g = rng.normal(size=rep.dim), ins[rng.integers(len(ins))]
        if rng.random() < 0.5:  # a short orbit
            channel = (
                channel @ sum(np.linalg.matrix_power(g, n) for n in range(len(ins))) / len(ins)
            )
        if np.abs(channel).max() < 1e-6:
            continue
        bias, weight = rng.normal() * biases, rng.normal(size=outputs)
        for image in channel @ ins:
            row = np.append(image, bias)
            rows = [side * other for other, _ in neurons for side in (1, -1)]
            if not any(np.linalg.matrix_rank([row, other], 1e-9) == 1 for other in rows):
                neurons.append((row * rng.choice([1, -1]), weight))
    planes = len(neurons)

    def add_linear(row, weight):
        neurons.extend([(row, weight), (-row, -weight)])

    for _ in range(rng.integers(1, 3)):
        add_linear(
            np.append(rng.normal(size=rep.dim), rng.normal() * biases), rng.normal(size=outputs)
        )
    slope = sum(np.outer(row[:-1], weight) for row, weight in neurons) / 2
    for excess, weight in zip((slope - ins.mean(axis=0).T @ slope).T, np.eye(outputs), strict=True):
        add_linear(np.append(excess, 0), -weight)
    rows, beta = (np.array(column) for column in zip(*neurons, strict=True))
    net = ReluNet(rows[:, :-1], beta, rows[:, -1], rng.normal(size=outputs))
    return disguised(net, rng), planes
