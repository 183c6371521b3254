"""Where pickles of a `Rep` that gequiv 0.1 wrote look for its class."""

from gequiv.groups.group import Rep

__all__ = ["Rep"]
