"""Step a two-dimensional flow with a U-Net, under the eight symmetries of a square.

The script simulates an incompressible fluid on a periodic grid. A net reads the velocity, and gives
that of a later time. A velocity's first component is along the rows' axis, and its second along the
columns'. The plain net sees each field under a random one of the eight symmetries.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from twins import compare, read_arguments

import gequiv as gq

SQUARE = gq.groups.grid("square")
SIDE, VISCOSITY, INTERVAL, SUBSTEPS = 32, 0.01, 0.25, 10
TRAINING_FLOWS, TEST_FLOWS, SNAPSHOTS = 64, 32, 4
COPIES, STEPS = 2, 4000

WAVES = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE)] * 2, indexing="ij"), axis=-1)
SQUARES = np.square(WAVES).sum(axis=-1)
IS_RESOLVED = np.abs(WAVES).max(axis=-1) < SIDE / 3  # so that products have no aliases


def on_cells(spectra: jax.Array) -> jax.Array:
    return jnp.fft.ifft2(spectra, axes=(0, 1)).real


def velocity(vorticity: jax.Array) -> jax.Array:
    """(rows, columns, 2), from the vorticity's spectrum."""
    stream = vorticity / np.maximum(SQUARES, 1)
    return on_cells(1j * WAVES[..., ::-1] * np.array([1, -1]) * stream[..., None])


def rate(vorticity: jax.Array) -> jax.Array:
    """The Navier-Stokes equation, on a square of side 2 pi."""
    carried = (velocity(vorticity) * on_cells(1j * WAVES * vorticity[..., None])).sum(axis=-1)
    return -jnp.fft.fft2(carried) * IS_RESOLVED - VISCOSITY * SQUARES * vorticity


def runge_kutta(_: int, vorticity: jax.Array) -> jax.Array:
    step = INTERVAL / SUBSTEPS
    first = rate(vorticity)
    second = rate(vorticity + step / 2 * first)
    third = rate(vorticity + step / 2 * second)
    fourth = rate(vorticity + step * third)
    return vorticity + step / 6 * (first + 2 * second + 2 * third + fourth)


def trajectory(key: jax.Array) -> jax.Array:
    """The velocities of one flow, from random eddies with a mean squared component of 1."""
    noise = jnp.fft.fft2(jax.random.normal(key, (SIDE, SIDE)))
    vorticity = noise * SQUARES * np.exp(-SQUARES / 9) * IS_RESOLVED
    vorticity /= velocity(vorticity).std()

    def advance(vorticity: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        return jax.lax.fori_loop(0, SUBSTEPS, runge_kutta, vorticity), velocity(vorticity)

    return jax.lax.scan(advance, vorticity, length=SNAPSHOTS + 1)[1]


def simulated(key: jax.Array, flows: int) -> tuple[jax.Array, jax.Array]:
    """Velocities, and those one interval later."""
    fields = jax.jit(jax.vmap(trajectory))(jax.random.split(key, flows))
    return jax.lax.collapse(fields[:, :-1], 0, 2), jax.lax.collapse(fields[:, 1:], 0, 2)


class UNet(nnx.Module):
    def __init__(self, space: gq.Rep, copies: int, rngs: nnx.Rngs) -> None:
        fine, middle, coarse = (n * copies * space.group.regular() for n in (1, 2, 4))

        def convs(*reps: gq.Rep) -> list:
            pairs = pairwise(reps)
            layers = (gq.nn.Conv(space, *pair, 3, padding="CIRCULAR", rngs=rngs) for pair in pairs)
            return [part for layer in layers for part in (layer, jax.nn.gelu)]

        def down(rep: gq.Rep) -> nnx.Module:
            return gq.nn.Pool(space, rep, 2, reduction="mean")

        def up(rep_in: gq.Rep, rep_out: gq.Rep) -> nnx.Module:
            return gq.nn.ConvTranspose(space, rep_in, rep_out, 2, 2, rngs=rngs)

        self.fine_in = nnx.Sequential(*convs(space, fine, fine))
        self.middle_in = nnx.Sequential(down(fine), *convs(fine, middle))
        self.coarse = nnx.Sequential(
            down(middle), *convs(middle, coarse, coarse), up(coarse, middle)
        )
        self.middle_out = nnx.Sequential(*convs(middle + middle, middle), up(middle, fine))
        last = gq.nn.Conv(space, fine, space, 1, rngs=rngs)
        self.fine_out = nnx.Sequential(*convs(fine + fine, fine), last)

    def __call__(self, x: jax.Array) -> jax.Array:
        fine = self.fine_in(x)
        middle = self.middle_in(fine)
        middle = self.middle_out(jnp.concatenate([middle, self.coarse(middle)], axis=-1))
        return x + self.fine_out(jnp.concatenate([fine, middle], axis=-1))


def augmented(key: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Three mirrors, each taken or not, give the eight symmetries."""
    both = jnp.stack([x, y])
    mirrors = (
        lambda v: v[:, :, ::-1] * np.array([-1, 1]),
        lambda v: v[:, :, :, ::-1] * np.array([1, -1]),
        lambda v: v.swapaxes(2, 3)[..., ::-1],
    )
    for mirror, is_taken in zip(
        mirrors, jax.random.bernoulli(key, shape=(3, len(x), 1, 1, 1)), strict=True
    ):
        both = jnp.where(is_taken, mirror(both), both)
    return both[0], both[1]


def main() -> None:
    arguments = read_arguments(__doc__)
    training = simulated(jax.random.key(0), TRAINING_FLOWS)
    x, y = simulated(jax.random.key(1), TEST_FLOWS)
    field = gq.Field(SQUARE, SQUARE)

    def error(predicted: jax.Array) -> float:
        return float(jnp.linalg.norm(predicted - y) / jnp.linalg.norm(y))

    def trial(net: nnx.Module, is_plain: bool, seed: int) -> tuple[float, float]:
        options = {"batch_size": 8, "steps": 2 if arguments.quick else STEPS, "seed": seed}
        model = gq.fit(
            net, *training, learning_rate=0.005, augment=augmented if is_plain else None, **options
        ).model
        return error(model(x)), gq.equivariance_error(model, field, field, x[:8])

    print(f"Errors are relative root mean squares. Predicting no change gives {error(x):.3f}.\n")
    compare(UNet, SQUARE, COPIES, trial, arguments.seeds)


if __name__ == "__main__":
    main()
