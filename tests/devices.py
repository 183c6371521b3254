"""Devices that the machine need not have."""

import jax
import pytest
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

KINDS = {"cuda": ("NVIDIA H100", None, "gpu"), "tpu": ("TPU v5e", 1, "tpu")}


def abstract_device(platform):
    if jax.__version_info__ < (0, 10):
        pytest.skip("JAX 0.9's abstract devices have no platform")
    return use_abstract_mesh(AbstractMesh((), (), abstract_device=AbstractDevice(*KINDS[platform])))


def lowered(platform, function, *arguments):
    with abstract_device(platform):
        return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
