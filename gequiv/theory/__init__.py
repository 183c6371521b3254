"""The two papers' constructions, estimators and bounds."""

from gequiv.theory import barron, expressivity
from gequiv.theory.barron import *  # noqa: F403
from gequiv.theory.expressivity import *  # noqa: F403

__all__ = []
__all__ += barron.__all__
__all__ += expressivity.__all__
