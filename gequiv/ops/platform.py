"""Which kind of device the code being traced will run on."""

import jax


def platform() -> str:
    """The platform's name: "cpu", "gpu" or "tpu".

    An abstract device comes first, so that a program can be lowered for hardware that is absent.
    """
    if (device := jax.sharding.get_abstract_mesh().abstract_device) is not None:
        return "gpu" if device.platform in ("cuda", "rocm") else device.platform
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.default_backend() if default is None else getattr(default, "platform", default)
