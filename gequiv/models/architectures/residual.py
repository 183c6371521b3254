"""The architecture of `kind = "residual"`, which is that of its two nets together."""

import jax
import numpy as np

from gequiv.jax_tools.types import Params
from gequiv.models.architectures.base import Architecture, DataSymmetry
from gequiv.models.architectures.built_in import Design, len_net, plain_stack
from gequiv.models.architectures.pure_network import NetworkArchitecture
from gequiv.pure.residual import Residual
from gequiv.store.checkpoints.state import Weights

DEFAULT_PENALTY = 3e-3
"""Under a tenth of this, the two nets often grow large and cancel each other. Too heavy a penalty
hides a real asymmetry."""


class ResidualArchitecture(NetworkArchitecture):
    def __init__(self, net: Residual) -> None:
        super().__init__(net)  # type: ignore[arg-type]
        self.parts = {
            "equivariant": NetworkArchitecture(net.equivariant),
            "free": NetworkArchitecture(net.free),
        }

    def plain_part(self, weights: Weights) -> Weights:
        silent = jax.tree.map(np.zeros_like, weights.params["equivariant"])
        return weights._replace(params=weights.params | {"equivariant": silent})

    @property
    def multiplications(self) -> int:
        return sum(part.multiplications for part in self.parts.values())

    @property
    def implementations(self) -> tuple[str, ...]:
        return self.parts["equivariant"].implementations

    def expanded_weights(self, rows: int) -> int:
        return sum(part.expanded_weights(rows) for part in self.parts.values())

    def places_of(self, narrow: Architecture) -> Params:
        assert isinstance(narrow, ResidualArchitecture)
        return {name: part.places_of(narrow.parts[name]) for name, part in self.parts.items()}

    def path_factor(self, narrow: Architecture) -> float:
        assert isinstance(narrow, ResidualArchitecture)
        return self.parts["equivariant"].path_factor(narrow.parts["equivariant"])


def residual_net(design: Design, symmetry: DataSymmetry) -> Residual:
    free = plain_stack(design._replace(implementation="auto"), symmetry)
    penalty = design.residual_penalty or 0.0
    return Residual(len_net(design, symmetry), free, penalty, **design.options)
