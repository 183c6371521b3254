"""Compare an export with one that a release wrote."""

import numpy as np


def assert_same_arrays(path, stored):
    now, then = np.load(path), np.load(stored)
    assert then.files == now.files
    for key in then:
        if then[key].dtype.kind == "f":
            np.testing.assert_allclose(now[key], then[key], rtol=1e-9, atol=1e-12)
        else:
            np.testing.assert_array_equal(now[key], then[key])
