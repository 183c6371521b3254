"""Set-up for the tests, and for the examples in docstrings."""

import gc
import os
import signal
import time
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

pytest_plugins = ["tests.buckets"]

# The workers, and the processes that tests start, share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# The matrices are small, so further threads of BLAS only spin, on cores that other workers need.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpool_limits(1, "blas")

# Tracing makes many small objects, and each full collection walks all that JAX has cached.
gc.set_threshold(50_000, 20, 100)

# Virtual devices, so that the sharded programs are tested on any machine.
jax.config.update("jax_num_cpu_devices", 2)

# Users may run under these, so the library must never lean on an implicit promotion.
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def configure_jax(name, value):
    """Set an option for this process, and for the processes that tests start."""
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)


def skip_optimiser(skip):
    """Most programs here are small, and spend longer in LLVM's optimiser than they run."""
    configure_jax("jax_disable_most_optimizations", skip and jax.default_backend() == "cpu")


def pytest_configure(config):
    """Compiled programs are kept between tests and between runs, until `--cache-clear`."""
    if config.pluginmanager.has_plugin("cacheprovider"):
        configure_jax("jax_compilation_cache_dir", str(config.cache.mkdir("jax")))
    configure_jax("jax_persistent_cache_min_compile_time_secs", 0.0)
    configure_jax("jax_include_full_tracebacks_in_locations", False)
    skip_optimiser(not config.getoption("optimised"))


def pytest_sessionfinish():
    """Walking all that JAX has cached takes so long that a worker would be interrupted."""
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow and most costly tests")
    parser.addoption("--optimised", action="store_true", help="compile as a user's process does")


def pytest_collection_modifyitems(config, items):
    def is_quick(item):
        if item.get_closest_marker("slow"):
            return False
        is_first_case = hasattr(item, "callspec") and first[item.function] is item
        return is_first_case or not item.get_closest_marker("costly")

    if config.getoption("quick"):
        cases = [i for i in items if hasattr(i, "callspec") and not i.get_closest_marker("slow")]
        first = {case.function: case for case in reversed(cases)}
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _examples_write_to_a_new_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        if request.node.name.endswith(".TensorBoard"):
            pytest.importorskip("tensorboardX")
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _no_program_is_left_from_another_test():
    """Tests change gequiv's constants, which a kept program would not follow."""
    from gequiv.signature.reuse import forget_programs

    forget_programs()


@pytest.fixture
def optimised(request):
    """For a test that trains for long. Programs round otherwise, so none is shared with others."""
    jax.clear_caches()
    skip_optimiser(False)
    yield
    skip_optimiser(not request.config.getoption("optimised"))
    jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def full_products():
    """For a test with products of its own in JAX, which a GPU would round to TF32.

    The others do without it, so that they show a product of the library's that names no precision.
    """
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def on_cpu():
    """For a test of what only a CPU does."""
    with jax.default_device("cpu"):
        yield


@pytest.fixture
def two_devices():
    if jax.device_count() != 2:
        pytest.skip("needs two devices")


@pytest.fixture
def small_tiles(monkeypatch):
    """A few hundred rows then make several tiles on an accelerator, as they do on a CPU."""
    from gequiv.device.profile import profile
    from tests.devices import pretend

    if not profile().tiles_fit_cache:
        pretend(monkeypatch, tile_entries=1, shallow_tile_bytes=1)


@pytest.fixture
def real_data():
    """The folder of public data sets. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("GEQUIV_DATA", "missing"))
    if not folder.is_dir():
        pytest.skip("GEQUIV_DATA does not name the folder of public data sets")
    return folder.resolve()


@pytest.fixture
def sigterm_after(monkeypatch):
    """Call it with n, and this process gets one SIGTERM when n more checkpoints have been saved."""
    from gequiv.device.platform import platform
    from gequiv.store.checkpoints import Checkpoints

    if platform() == "gpu":  # its first few chunks would already end a short run
        monkeypatch.setattr("gequiv.train.runtime.driver.CHUNK_SECONDS", 0)
    save, remaining = Checkpoints.start_save, [0]

    def counted(series, *arguments):
        save(series, *arguments)
        series.wait()
        remaining[0] -= 1
        if remaining[0] == 0:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)  # handlers run in the main thread

    monkeypatch.setattr(Checkpoints, "start_save", counted)
    return lambda count: remaining.__setitem__(0, count)
