from tests.datasets.helpers import one_blas_thread  # noqa: F401
