"""A stack of small networks, trained side by side in NumPy, so that nothing has to compile."""

from typing import NamedTuple

import numpy as np

BATCH = 128
CHUNK_STEPS = 50
MAX_WATCHED = 1536
MAX_SOLVED = 8192
PACE = 1.28
"""The learning rate times the width."""
DECAY = 0.03
PENALTIES = (1e-7, 1e-5, 1e-3, 0.1)

Layers = list[np.ndarray]
"""Each is (networks, inputs + 1, outputs), with the biases in its last row."""


class NetRecipe(NamedTuple):
    steps: int
    width: int = 64
    lasso: float = 0.0
    """On the first layer. It removes the weights that only fit noise."""
    detailed: bool = False
    """Whether the features have the cosines of the inputs' ranks."""


class Examples(NamedTuple):
    """Each asks that a weighted sum of the outputs at a few points equal its target."""

    points: np.ndarray
    """(examples, points, features)"""
    weights: np.ndarray
    """(points,)"""
    targets: np.ndarray

    def summed(self, values: np.ndarray) -> np.ndarray:
        """(networks, examples, size), from values for each point of each example."""
        if len(self.weights) == 1:
            return values
        return self.weights @ values.reshape(len(values), -1, len(self.weights), values.shape[-1])

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self.points[rows].reshape(len(rows), -1, self.points.shape[-1])


def outputs(layers: Layers, z: np.ndarray) -> np.ndarray:
    """(networks, rows, outputs)"""
    return _affine(layers[-1], _hidden(layers, z)[-1][0])


def trained(
    examples: Examples, rows: list[np.ndarray], watched: list[np.ndarray], recipe: NetRecipe
) -> Layers:
    """A network for each set of `rows`, at the step that was best on its `watched` rows."""
    random = np.random.RandomState(0)
    layers = _first_layers(len(rows), examples, recipe.width, random)
    best, lowest = [layer.copy() for layer in layers], np.full(len(rows), np.inf)
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    size = min(MAX_WATCHED, max(map(len, watched)))
    held = np.array([np.resize(random.permutation(part), size) for part in watched])
    progress = np.linspace(0, 1, -(-recipe.steps // CHUNK_STEPS) * CHUNK_STEPS + 2)[1:-1]
    schedule = (
        PACE
        / max(recipe.width, 64)
        * np.minimum(6 * progress, 1)
        * np.cos(np.pi * progress / 2) ** 2
    )
    for chunk, rates in enumerate(schedule.reshape(-1, CHUNK_STEPS).tolist()):
        batches = np.stack([random.choice(part, (CHUNK_STEPS, BATCH)) for part in rows], axis=1)
        for step, (rate, batch) in enumerate(zip(rates, batches, strict=True), chunk * CHUNK_STEPS):
            slopes = _slopes(layers, examples, batch)
            if recipe.lasso:
                slopes[0][:, :-1] += recipe.lasso * np.sign(layers[0][:, :-1])
            pace = rate * (1 - 0.99 ** (step + 1)) ** 0.5
            for layer, mean, square, slope in zip(layers, means, squares, slopes, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope * slope - square)
                layer *= 1 - rate * DECAY
                layer -= pace * mean / np.sqrt(square + 1e-14)
        misses = examples.summed(outputs(layers, examples.features(held))) - examples.targets[held]
        errors = np.square(misses).sum(axis=(1, 2))
        is_better, lowest = errors < lowest, np.fmin(errors, lowest)
        for kept, layer in zip(best, layers, strict=True):
            kept[is_better] = layer[is_better]
    for number, part in enumerate(rows):
        network = [layer[number, None] for layer in best]
        _solve_last_layer(network, examples, random.permutation(part)[:MAX_SOLVED], held[number])
    return best


def _first_layers(
    networks: int, examples: Examples, width: int, random: np.random.RandomState
) -> Layers:
    """A feature that is always 0 never gains any influence."""
    varies = np.asarray(examples.points.any(axis=(0, 1)))
    shapes = (len(varies) + 1, width), (width + 1, width), (width + 1, examples.targets.shape[1])
    layers = [random.normal(size=(networks, *shape)).astype(np.float32) for shape in shapes]
    layers[0] *= np.append(varies, 0)[:, None] / np.sqrt(varies.sum() + 1)
    layers[1] /= width**0.5
    layers[1][:, -1] = layers[2][:] = 0
    return layers


def _affine(layer: np.ndarray, z: np.ndarray) -> np.ndarray:
    result = z @ layer[:, :-1]
    result += layer[:, -1:]
    return result


def _hidden(layers: Layers, z: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The SiLU values of each hidden layer, with their sigmoids."""
    values = []
    for layer in layers[:-1]:
        z = _affine(layer, z)
        gate = np.tanh(0.5 * z)
        gate += 1
        gate *= 0.5
        z *= gate
        values.append((z, gate))
    return values


def _slopes(layers: Layers, examples: Examples, batch: np.ndarray) -> Layers:
    """Of half the mean squared error."""
    z = examples.features(batch)
    hidden = _hidden(layers, z)
    misses = examples.summed(_affine(layers[-1], hidden[-1][0])) - examples.targets[batch]
    back = misses[:, :, None] * (examples.weights[:, None] / BATCH)
    back = back.reshape(*z.shape[:2], -1)
    slopes = []
    for layer, (values, gate) in zip(layers[::-1], [*hidden[::-1], (z, None)], strict=True):
        slopes.append(np.concatenate([values.mT @ back, back.sum(axis=1, keepdims=True)], axis=1))
        if gate is not None:
            back = (back @ layer[:, :-1].mT) * (gate + values * (1 - gate))
    return slopes[::-1]


def _solve_last_layer(
    network: Layers, examples: Examples, rows: np.ndarray, watched: np.ndarray
) -> None:
    """Correct it by a ridge regression, with the penalty that is best on the `watched` rows."""

    def system(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = _hidden(network, examples.features(part[None]))[-1][0]
        design = examples.summed(np.pad(hidden, [(0, 0), (0, 0), (0, 1)], constant_values=1))[0]
        return design.astype(float), examples.targets[part] - design @ network[-1][0]

    (design, misses), (held, held_misses) = system(rows), system(watched)
    gram, moments = design.T @ design / len(rows), design.T @ misses / len(rows)
    steps = [np.linalg.solve(gram + p * np.eye(len(gram)), moments) for p in PENALTIES]
    network[-1] += min([0 * moments, *steps], key=lambda w: np.square(held @ w - held_misses).sum())
