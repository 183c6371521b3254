"""Checkpoints: how one is written and read, and how a series of them is kept."""

from gequiv.store.checkpoints.series import Checkpoints

__all__ = ["Checkpoints"]
