"""Devices that the machine need not have."""

from dataclasses import replace

import jax
import pytest
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

from gequiv.device.platform import platform
from gequiv.device.profile import PROFILES, profile

KINDS = {"cuda": ("NVIDIA H100", None, "gpu"), "tpu": ("TPU v5e", 1, "tpu")}


def pretend(monkeypatch, **facts):
    """Change some facts of this device's profile. What was traced before stays in JAX's caches."""
    monkeypatch.setitem(PROFILES, platform(), replace(profile(), **facts))


def abstract_device(kind):
    if jax.__version_info__ < (0, 10):
        pytest.skip("JAX 0.9's abstract devices have no platform")
    return use_abstract_mesh(AbstractMesh((), (), abstract_device=AbstractDevice(*KINDS[kind])))


def lowered(kind, function, *arguments):
    with abstract_device(kind):
        return jax.jit(function).trace(*arguments).lower(lowering_platforms=(kind,)).as_text()
