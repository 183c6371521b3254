"""The module that `fit` is given, and the way between its weights and a solver's variables."""

from functools import partial

import jax
import numpy as np
from flax import nnx
from jax.sharding import NamedSharding

from gequiv.errors import InputError
from gequiv.store.checkpoints.state import Weights
from gequiv.train.fitting.arguments import FitArguments
from gequiv.train.fitting.modes import switch_to_eval
from gequiv.train.problem.module_model import ModuleModel
from gequiv.train.problem.problem import shape_of
from gequiv.train.runtime.devices import place
from gequiv.train.settings import check_device
from gequiv.train.solvers import solver_for
from gequiv.train.sources.rows import UserRows


class FitModel:
    """Build it under the caller's own mesh, which it notes."""

    def __init__(self, module: nnx.Module, arguments: FitArguments, rows: UserRows) -> None:
        is_table = getattr(rows.blank(1).x, "ndim", None) == 2
        solver = solver_for(arguments.optimizer)
        self.module = module
        self.pure = ModuleModel(module, named=is_table and isinstance(arguments.loss, str))
        self.sharing = self.pure.declared_sharing()
        self.first_weights = self.pure.first_weights()
        self.scales = self.pure.scales(solver.output_gain)
        self._is_widened = solver.needs_float64
        params = jax.tree.leaves(self.first_weights.params)
        is_wide = any(leaf.real.dtype == np.float64 for leaf in params)
        check_device(solver, arguments.optimizer, is_wide)
        if solver.needs_float64 and any(map(np.iscomplexobj, params)):
            raise InputError(
                f"{arguments.optimizer!r} trains real parameters, and the model has complex ones. "
                "Hold the real and imaginary parts as two, or use 'adam'."
            )

    @property
    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.first_weights.params))

    def variables(self) -> Weights:
        """A copy of the first weights, as the solver takes them."""
        params = jax.tree.map(np.divide, self.first_weights.params, self.scales)
        if self._is_widened:
            params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        return self.first_weights._replace(params=params)

    def variable_shapes(self) -> Weights:
        """Those of `variables`, with no copy."""
        shapes = jax.tree.map(shape_of, self.first_weights)
        if not self._is_widened:
            return shapes
        params = jax.tree.map(lambda leaf: leaf.update(dtype=np.float64), shapes.params)
        return shapes._replace(params=params)

    def weights_of(self, variables: Weights) -> Weights:
        """The inverse of `variables`, in the dtypes that the module had."""
        params = jax.tree.map(
            lambda leaf, scale: np.asarray(leaf * scale, scale.dtype), variables.params, self.scales
        )
        return jax.tree.map(np.asarray, Weights(params, variables.state))

    def fitted(self, variables: Weights, *, alone: bool = False) -> nnx.Module:
        """A copy in `eval()` mode that holds these, on the devices that the module was on.

        If one host of several is to use it `alone`, it is on a device of that host.
        """
        weights = self.weights_of(variables)
        if self.sharing is None:
            weights = jax.device_put(weights, self.pure.device)
        elif alone:
            weights = jax.device_put(weights)
        else:
            on_mesh = partial(NamedSharding, self.sharing.declared)
            weights = place(weights, jax.tree.map(on_mesh, self.sharing.specs))
        switch_to_eval(module := self.pure.module(weights))
        return module
