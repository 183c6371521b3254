"""The refusal of an array that the device could not hold."""

from gequiv.device.platform import free_device_bytes
from gequiv.device.profile import profile
from gequiv.errors import LimitError
from gequiv.memory import require_bytes


def require_room(size: int, what: str, advice: str) -> None:
    """Refuse `what` before it takes more bytes than the device has free, if it is present."""
    if profile().uses_host_memory:
        require_bytes(size, what, advice)
    elif (free := free_device_bytes()) is not None and size > free:
        raise LimitError(
            f"{what} would need about {size / 2**30:,.1f} GiB of memory, and the device has "
            f"{free / 2**30:,.1f} GiB free. {advice}"
        )
