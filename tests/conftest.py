import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# Virtual devices, so that the sharded routes are tested on any machine.
jax.config.update("jax_num_cpu_devices", 2)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def real_data():
    """The folder of public data sets. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("GEQUIV_DATA", "missing"))
    if not folder.is_dir():
        pytest.skip("GEQUIV_DATA does not name the folder of public data sets")
    return folder.resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
