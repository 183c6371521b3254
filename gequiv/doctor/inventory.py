"""What is installed, which devices JAX sees, and whether it misses a GPU."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from importlib import metadata

import jax

from gequiv.device.platform import all_devices, home_device
from gequiv.doctor.findings import Check, Outcome
from gequiv.sweep.versions import library_versions

PLUGINS = "jax-cuda12-plugin", "jax-cuda13-plugin", "libtpu"
VARIABLES = (
    "JAX_PLATFORMS",
    "JAX_ENABLE_X64",
    "JAX_DEFAULT_MATMUL_PRECISION",
    "XLA_FLAGS",
    "CUDA_VISIBLE_DEVICES",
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
    packages = (package for name in PLUGINS for package in metadata.distributions(name=name))
    return {package.name: package.version for package in packages}


def _versions() -> Outcome:
    return "", ", ".join(f"{name} {v}" for name, v in (library_versions() | _plugins()).items())


def _devices() -> Outcome:
    device = home_device()
    limit = (device.memory_stats() or {}).get("bytes_limit")
    size = f"{limit / 2**30:.0f} GiB for JAX on each" if limit else f"{os.cpu_count()} cores"
    return "ok", f"{len(all_devices())} x {device.device_kind}, {size}"


def _ask_nvidia(fields: str) -> tuple[bool, str]:
    """Whether `nvidia-smi` answered, and the first line that it printed."""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30)
    return not answer.returncode, (answer.stdout + answer.stderr).strip().partition("\n")[0]


def _sees_a_gpu() -> bool:
    try:
        return jax.default_backend() == "gpu"
    except (RuntimeError, AssertionError):  # JAX_PLATFORMS names a platform that is missing
        return False


def _nvidia() -> Outcome:
    has_answered, answer = _ask_nvidia("name,driver_version")
    if _sees_a_gpu():
        return "ok", answer
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return "skipped", f"{answer}. JAX_PLATFORMS hides any GPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "skipped", f"{answer}. CUDA_VISIBLE_DEVICES hides any GPU."
    if answer.startswith("No devices"):
        return "skipped", answer
    if not has_answered:
        return "FAILED", f"The driver does not work, so no GPU is used. nvidia-smi says: {answer}"
    return "FAILED", f"{answer}. JAX does not see it. {_remedy(answer.rpartition(', ')[2])}"


def _remedy(version: str) -> str:
    if (driver := int(version.split(".")[0])) < CUDA_12_DRIVER:
        return f"Upgrade the driver to {CUDA_12_DRIVER} or later."
    capability = float(_ask_nvidia("compute_cap")[1])  # which an older driver cannot tell
    cuda = "cuda13" if driver >= CUDA_13_DRIVER and capability >= CUDA_13_CAPABILITY else "cuda12"
    if any(cuda in name for name in _plugins()):
        return (
            f"The {cuda} plugin is installed and did not load: see JAX's warning above. It must "
            "have jaxlib's version, and LD_LIBRARY_PATH must not lead to other CUDA libraries."
        )
    return f'Install the {cuda} extra: pip install "gequiv[{cuda}]"'
