"""Which devices the code being traced will run on."""

import jax

from gequiv.jax_tools.types import Device


def platform() -> str:
    """The platform's name: "cpu", "gpu" or "tpu".

    An abstract device comes first, so that a program can be lowered for hardware that is absent.
    """
    device = jax.sharding.get_abstract_mesh().abstract_device
    name = getattr(device, "platform", None) or home_device().platform  # JAX 0.9's names none
    return "gpu" if name in ("cuda", "rocm") else name


def is_ampere_or_later() -> bool:
    """Whether a GPU is NVIDIA's, from Ampere on, as an absent one is taken to be."""
    major = str(getattr(home_device(), "compute_capability", 9)).partition(".")[0]
    return major.isdigit() and int(major) >= 8


def free_device_bytes() -> int | None:
    """What JAX may still allocate on the home device, if that keeps count."""
    stats = home_device().memory_stats() or {}
    return stats["bytes_limit"] - stats["bytes_in_use"] if "bytes_limit" in stats else None


def home_device() -> Device:
    """Where work on a single device goes. `jax.default_device` is obeyed."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return default if hasattr(default, "platform") else jax.local_devices(backend=default)[0]


def host_device() -> Device:
    """For small sums on NumPy arrays: the CPU, unless JAX_PLATFORMS leaves it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return home_device()


def all_devices() -> list[Device]:
    """Those of the home device's kind, on all hosts."""
    return jax.devices(home_device().platform)
