"""What is installed, which devices JAX sees, and whether it misses a GPU."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from importlib import metadata

import jax

from gequiv.doctor.findings import Check, Outcome
from gequiv.ops.platform import all_devices, home_device
from gequiv.sweep.execution.claim import library_versions

PLUGINS = "jax-cuda12-plugin", "jax-cuda13-plugin", "libtpu"
VARIABLES = (
    *("JAX_PLATFORMS", "JAX_ENABLE_X64", "JAX_DEFAULT_MATMUL_PRECISION"),
    *("XLA_FLAGS", "CUDA_VISIBLE_DEVICES"),
)
CUDA_13_DRIVER, CUDA_13_CAPABILITY, CUDA_12_DRIVER = 580, 7.5, 525
"""The least that JAX's builds for each need."""


def checks() -> Iterator[Check]:
    yield "system", lambda: ("", f"Python {platform.python_version()}, {platform.platform()}")
    yield "versions", _versions
    if given := [f"{name}={os.environ[name]}" for name in VARIABLES if name in os.environ]:
        yield "environment", lambda: ("", ", ".join(given))
    yield "devices", _devices
    if shutil.which("nvidia-smi"):
        yield "NVIDIA driver", _nvidia


def _plugins() -> dict[str, str]:
    found = (package for name in PLUGINS for package in metadata.distributions(name=name))
    return {package.name: package.version for package in found}


def _versions() -> Outcome:
    return "", ", ".join(f"{name} {v}" for name, v in (library_versions() | _plugins()).items())


def _devices() -> Outcome:
    device = home_device()
    limit = (device.memory_stats() or {}).get("bytes_limit")
    size = f"{limit / 2**30:.0f} GiB for JAX on each" if limit else f"{os.cpu_count()} cores"
    return "ok", f"{len(all_devices())} x {device.device_kind}, {size}"


def _nvidia() -> Outcome:
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30)
    if answer.returncode or not answer.stdout.strip():
        return "skipped", f"nvidia-smi finds no GPU: {answer.stdout or answer.stderr}"
    name, driver, capability = answer.stdout.splitlines()[0].rsplit(", ", 2)
    card = f"{name}, driver {driver}"
    if jax.default_backend() == "gpu":
        return "ok", card
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return "skipped", f"{card}. JAX_PLATFORMS hides it."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "skipped", f"{card}. CUDA_VISIBLE_DEVICES hides it."
    remedy = _remedy(int(driver.split(".")[0]), float(capability))
    return "FAILED", f"{card}. JAX does not see it, so all that follows ran on the CPU. {remedy}"


def _remedy(driver: int, capability: float) -> str:
    if driver < CUDA_12_DRIVER:
        return f"Upgrade the driver to {CUDA_12_DRIVER} or later."
    cuda = "cuda13" if driver >= CUDA_13_DRIVER and capability >= CUDA_13_CAPABILITY else "cuda12"
    if any(cuda in name for name in _plugins()):
        return (
            f"The {cuda} plugin is installed and did not load: see JAX's warning above. It must "
            "have jaxlib's version, and LD_LIBRARY_PATH must not lead to other CUDA libraries."
        )
    return f'Install the {cuda} extra: pip install "gequiv[{cuda}]"'
