"""Which devices the code being traced will run on."""

import jax

from gequiv.ops.types import Device


def platform() -> str:
    """The platform's name: "cpu", "gpu" or "tpu".

    An abstract device comes first, so that a program can be lowered for hardware that is absent.
    """
    if (device := jax.sharding.get_abstract_mesh().abstract_device) is not None:
        return "gpu" if device.platform in ("cuda", "rocm") else device.platform
    return home_device().platform


def home_device() -> Device:
    """Where work on a single device goes. `jax.default_device` is obeyed."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return default if hasattr(default, "platform") else jax.local_devices(backend=default)[0]


def all_devices() -> list[Device]:
    """Those of the home device's kind, on all hosts."""
    return jax.devices(home_device().platform)
