"""A robot's mirror symmetry, derived from its MuJoCo model and checked by stepping it.

This module needs the extra `mujoco`, which `pip install "gequiv[mujoco]"` installs.
"""

from gequiv.interop.mujoco.derivation import Mirror, mirror

__all__ = ["Mirror", "mirror"]
