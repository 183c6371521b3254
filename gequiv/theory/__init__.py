"""The two papers' constructions, estimators and bounds."""

from gequiv.theory.barron import *  # noqa: F403
from gequiv.theory.expressivity import *  # noqa: F403
