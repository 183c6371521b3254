"""The versions that a run directory, a tuning file and a bug report record."""

from importlib import metadata

from gequiv.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def library_versions() -> dict[str, str]:
    return {"gequiv": __version__} | {name: metadata.version(name) for name in LIBRARIES}
