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
REMEDY = (
    'Install "gequiv[cuda13]" for compute capability 7.5 and driver 580 or later, or else '
    '"gequiv[cuda12]", which needs driver 525. If that is installed, its plugin must have '
    "jaxlib's version, and LD_LIBRARY_PATH must not lead to other CUDA libraries."
)


def checks() -> Iterator[Check]:
    yield "system", lambda: ("", f"Python {platform.python_version()}, {platform.platform()}")
    yield "versions", _versions
    if given := [f"{name}={os.environ[name]}" for name in VARIABLES if name in os.environ]:
        yield "environment", lambda: ("", ", ".join(given))
    yield "devices", _devices
    if shutil.which("nvidia-smi"):
        yield "NVIDIA driver", _nvidia


def _versions() -> Outcome:
    plugins = (package for name in PLUGINS for package in metadata.distributions(name=name))
    versions = library_versions() | {package.name: package.version for package in plugins}
    return "", ", ".join(f"{name} {version}" for name, version in versions.items())


def _devices() -> Outcome:
    device = home_device()
    limit = (device.memory_stats() or {}).get("bytes_limit")
    size = f"{limit / 2**30:.0f} GiB for JAX on each" if limit else f"{os.cpu_count()} cores"
    return "ok", f"{len(all_devices())} x {device.device_kind}, {size}"


def _sees_a_gpu() -> bool:
    try:
        return jax.default_backend() == "gpu"
    except (RuntimeError, AssertionError):  # JAX_PLATFORMS names a platform that is missing
        return False


def _nvidia() -> Outcome:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    reply = subprocess.run(query, capture_output=True, text=True, timeout=30)
    answer = (reply.stdout + reply.stderr).strip().partition("\n")[0]
    if _sees_a_gpu():
        return "ok", answer
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return "skipped", f"{answer}. JAX_PLATFORMS hides any GPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "skipped", f"{answer}. CUDA_VISIBLE_DEVICES hides any GPU."
    if answer.startswith("No devices"):
        return "skipped", answer
    if reply.returncode:
        return "FAILED", f"The driver does not work, so no GPU is used. nvidia-smi says: {answer}"
    return "FAILED", f"{answer}. JAX does not see it. {REMEDY}"
