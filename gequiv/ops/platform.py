"""Which devices the code being traced will run on."""

import jax
import jax.numpy as jnp

from gequiv.errors import LimitError
from gequiv.memory import require_bytes
from gequiv.ops.numerics import Numerics
from gequiv.ops.types import Device

PRODUCT_RATES = {
    "cpu": {16: 2, 32: 1, 64: 1 / 2},
    "gpu": {16: 15, 32: 7.4, 64: 1},  # an H100's: 989, 495 and 67 teraflops, against 67
    "tpu": {16: 6, 32: 6, 64: 1 / 2},  # full precision takes six passes in bfloat16
}
"""By the operands' bits: how much faster products can be than those in full float32."""


def platform() -> str:
    """The platform's name: "cpu", "gpu" or "tpu".

    An abstract device comes first, so that a program can be lowered for hardware that is absent.
    """
    device = jax.sharding.get_abstract_mesh().abstract_device
    name = getattr(device, "platform", None) or home_device().platform  # JAX 0.9's names none
    return "gpu" if name in ("cuda", "rocm") else name


def product_rate(numerics: Numerics) -> float:
    """How fast matrix products are here, as a multiple of their rate in full float32."""
    bits = max(16, jnp.finfo(numerics.dtype).bits)
    is_plain = bits == 32 and not numerics.is_reduced
    return 1 if is_plain else PRODUCT_RATES.get(platform(), PRODUCT_RATES["gpu"])[bits]


def require_room(size: int, what: str, advice: str) -> None:
    """Refuse `what` before it takes more bytes than the device has free, if it is present."""
    if platform() == "cpu":
        require_bytes(size, what, advice)
    elif (free := free_device_bytes()) is not None and size > free:
        raise LimitError(
            f"{what} would need about {size / 2**30:,.1f} GiB of memory, and the device has "
            f"{free / 2**30:,.1f} GiB free. {advice}"
        )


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
