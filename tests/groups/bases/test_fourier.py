import numpy as np
import pytest

import gequiv as gq
from gequiv.groups.bases.fourier import irreducibles, spectrum
from tests import oracles


# (real dimension, copies in the regular representation), from character tables.
@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (gq.groups.cyclic(4), [(1, 1), (1, 1), (2, 1)]),
        (gq.groups.alternating(4), [(1, 1), (2, 1), (3, 3)]),
        (gq.groups.symmetric(4), [(1, 1), (1, 1), (2, 2), (3, 3), (3, 3)]),
        (gq.groups.icosahedral(), [(1, 1), (3, 3), (3, 3), (4, 4), (5, 5)]),
        (gq.Rep.from_matrices(oracles.QUATERNION).group, [(1, 1)] * 4 + [(4, 1)]),
        (gq.groups.named("C3 x S3"), [(1, 1), (1, 1), (2, 1), (2, 1), (2, 2), (4, 2)]),
    ],
)
def test_real_irreducibles(group, expected):
    irreps = irreducibles(group)
    assert sorted((irrep.frame.shape[1], len(irrep.frame)) for irrep in irreps) == expected
    parts = spectrum(group, group.regular().generators).analysis
    transform = np.vstack([part.reshape(-1, group.order) for part in parts])
    np.testing.assert_allclose(transform @ transform.T, np.eye(group.order), atol=1e-12)
