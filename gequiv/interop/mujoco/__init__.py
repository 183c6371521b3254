"""A robot's mirror symmetry, derived from its MuJoCo model and checked by stepping it."""

from gequiv.interop.mujoco.derivation import Mirror, mirror

__all__ = ["Mirror", "mirror"]
