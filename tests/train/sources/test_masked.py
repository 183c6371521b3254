"""A masked value is a missing one, wherever rows are taken."""

import numpy as np
import pytest

import gequiv as gq
from tests.train.cases import REP, X, Y, averaged, dense


def hidden(values, row=7):
    values = np.ma.array(values, copy=True)
    values[row] = -9999
    return np.ma.masked_equal(values, -9999)


class Records:
    def __len__(self):
        return len(X)

    def __getitem__(self, number):
        return hidden(X)[number], Y[number]


LABELS, ONE = (X[:, 0] > 0).astype(np.int64), REP.group.trivial()
CALLS = {
    "x": lambda: gq.fit(dense(), hidden(X), Y),
    "y": lambda: gq.fit(dense(), X, hidden(Y[:, 0])),
    "a list of rows": lambda: gq.fit(dense(), list(hidden(X)), Y),
    "a list of numbers": lambda: gq.fit(dense(), X, list(hidden(Y[:, 0]))),
    "labels": lambda: gq.fit(dense(2), X, hidden(LABELS), loss="cross_entropy"),
    "weights": lambda: gq.fit(dense(), X, Y, sample_weight=hidden(np.ones(60))),
    "after a dropped row": lambda: gq.fit(dense(), X, hidden(Y), sample_weight=np.arange(60)),
    "gradients": lambda: gq.fit(dense(), X, Y, gradients=hidden(X)),
    "validation": lambda: gq.fit(dense(), X, Y, validation=(X, hidden(Y))),
    "a source": lambda: gq.fit(dense(), Records()),
    "risk": lambda: gq.risk(dense(), X, hidden(Y)),
    "a network's risk": lambda: gq.risk(averaged(), hidden(X), Y),
    "risk of labels": lambda: gq.risk(dense(2), X, hidden(LABELS), loss="cross_entropy"),
    "scaling": lambda: gq.data.Scaling.fit(X, hidden(Y), REP, ONE),
    "scaling of a list": lambda: gq.data.Scaling.fit(list(hidden(X)), Y, REP, ONE),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_is_refused_with_its_row(name):
    with pytest.raises(gq.InputError, match=r"Row 7 of .* masked"):
        CALLS[name]()


def test_a_row_of_weight_zero_may_be_masked(tmp_path):
    model, weight = dense(2), np.arange(60) > 0
    options = {"loss": "cross_entropy", "steps": 1, "checkpoint_dir": tmp_path}
    result = gq.fit(model, np.ma.array(X), hidden(LABELS, 0), sample_weight=weight, **options)
    wanted = gq.risk(model, X[1:], np.ma.array(LABELS[1:], mask=False), loss="cross_entropy")
    assert result.history["train_loss"][0] == pytest.approx(float(wanted), rel=1e-5)
