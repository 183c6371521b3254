import warnings

import numpy as np
import pytest

import gequiv as gq
from gequiv.train.fitting.unscaled import warn_if_unscaled
from tests.train.cases import X, Y, dense


@pytest.mark.parametrize("mapped", [False, True])
def test_a_fit_that_its_targets_size_left_worse_than_their_mean_says_so(mapped, tmp_path):
    np.save(tmp_path / "y.npy", Y + 20_000)
    y = np.load(tmp_path / "y.npy", mmap_mode="r" if mapped else None)
    with pytest.warns(UserWarning, match="times that of predicting .* mean.*Scaling") as caught:
        gq.fit(dense(), X, y, steps=5, batch_size=8)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("loss", "y", "expected"),
    [(0.1, Y + 20_000, 0), (50, Y, 0), (50, 0 * Y + 300, 0), (1e-4, Y / 1e4, 1), (50, Y + 99j, 1)],
)
def test_only_a_poor_fit_of_unscaled_targets_is_warned_of(loss, y, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_if_unscaled(loss, y, None)
    assert len(caught) == expected
