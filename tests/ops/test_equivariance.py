import numpy as np
import pytest

import gequiv as gq

S3 = gq.groups.symmetric(3).natural()


def test_the_error_is_relative_and_worst_over_the_generators():
    x = np.array([[1.0, 2.0, 4.0]])
    # The swap keeps x0 + x1 = 3. The shift makes it 5.
    error = gq.equivariance_error(lambda x: 1e9 * (x[:, 0] + x[:, 1]), S3, x=x)
    assert error == pytest.approx(2 / 3)


def test_assertion_names_the_generator():
    gq.assert_equivariant(lambda x: x**3, S3, S3)
    with pytest.raises(AssertionError, match="generator 1"):
        gq.assert_equivariant(lambda x: x[:, 2], S3)


def test_nan_never_passes_and_zero_does():
    with pytest.raises(AssertionError):
        gq.assert_equivariant(lambda x: x * np.nan, S3, S3)
    assert gq.equivariance_error(lambda x: 0 * x, S3, S3) == 0


def test_a_wrong_output_size_is_named():
    with pytest.raises(gq.InputError, match="rep_out has 3 features"):
        gq.equivariance_error(lambda x: x[:, :2], S3, S3)
