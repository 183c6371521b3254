import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """These matrices are small, so further threads only spin, on cores that other workers need."""
    with threadpool_limits(1, "blas"):
        yield
