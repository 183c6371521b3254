"""Any NNX module as a `Model`. It stands apart, so that pure networks train without Flax."""

from contextlib import nullcontext
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gequiv import hosts
from gequiv.errors import InputError
from gequiv.jax_tools.keys import keyed, plain
from gequiv.jax_tools.types import Device, Params, PyTree
from gequiv.nn import GroupAveragedMLP
from gequiv.nn.measures import is_network, path_terms
from gequiv.signature.modules import set_eval
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.models import promotion_for
from gequiv.train.problem.sharing import Sharing


class ModuleModel:
    """An NNX module. Its weights are two lists of arrays, with random keys as their integers.

    With `named`, one of gequiv's networks keeps its parameters in its pure layer's tree instead.
    `precision` is that of the matrix products that name none. Without it, JAX's default applies.
    """

    def __init__(
        self, module: nnx.Module, *, named: bool = False, precision: str | None = None
    ) -> None:
        self._module = module
        self._graph = nnx.graphdef(module)
        self._precision = precision
        self._states = nnx.state(module, nnx.Param, ...)
        if not (params := jax.tree.leaves(self._states[0])):
            raise InputError("The model has no parameters (nnx.Param) to train.")
        self.network = module.pure if is_network(module) else None
        if precision and self.network and self.network.precision is None:
            self.network = replace(self.network, precision=precision)  # a tiled loss calls it
        self._tree = jax.tree.structure(module.params if named and is_network(module) else params)

    def _as_weights(self, params: PyTree, state: PyTree) -> Weights:
        return Weights(
            jax.tree.unflatten(self._tree, jax.tree.leaves(params)), jax.tree.leaves(state)
        )

    def first_weights(self) -> Weights:
        """The module's own, on the host."""
        return hosts.fetch(jax.tree.map(plain, self._as_weights(*self._states)))

    def weight_shapes(self) -> Weights:
        """Those of `first_weights`. The module may be abstract."""
        return jax.eval_shape(lambda own: jax.tree.map(plain, own), self._as_weights(*self._states))

    @property
    def paths(self) -> list[str]:
        """Of the module's variables."""
        flat = (entry for state in self._states for entry in nnx.to_flat_state(state))
        return [".".join(map(str, path)) for path, _ in flat]

    def pure_dict(self, weights: Weights) -> PyTree:
        """These weights, as they are, in the places that `nnx.to_pure_dict` gives them."""
        states = jax.tree.unflatten(jax.tree.structure(self._states), jax.tree.leaves(weights))
        return nnx.to_pure_dict(nnx.merge_state(*states))

    def scales(self, output_gain: float) -> Params:
        """A factor for each parameter, in its dtype: `output_gain` for an averaged net's `a`."""
        modules = nnx.iter_modules(self._module)
        outputs = {(*path, "a") for path, module in modules if isinstance(module, GroupAveragedMLP)}
        return jax.tree.unflatten(
            self._tree,
            [
                np.asarray(output_gain if path in outputs else 1, leaf.dtype)
                for path, variable in nnx.to_flat_state(self._states[0])
                for leaf in jax.tree.leaves(variable)
            ],
        )

    @property
    def mean_field_width(self) -> int | None:
        """The width that the module divides by, if it does."""
        return self._module.width if isinstance(self._module, GroupAveragedMLP) else None

    @property
    def device(self) -> Device | None:
        """The one device that its parameters were put on, if they were."""
        first = jax.tree.leaves(self._states[0])[0]
        return next(iter(first.devices())) if getattr(first, "committed", False) else None

    def declared_sharing(self) -> Sharing | None:
        """The mesh that the module's arrays are on, or else the one that `jax.set_mesh` has set."""
        shardings = [getattr(leaf, "sharding", None) for leaf in jax.tree.leaves(self._states)]
        meshes = [sharding.mesh for sharding in shardings if isinstance(sharding, NamedSharding)]
        mesh = next(
            (candidate for candidate in [*meshes, jax.sharding.get_mesh()] if candidate.size > 1),
            None,
        )
        if not isinstance(mesh, Mesh):
            return None

        def spec(variable: PyTree) -> list[PartitionSpec]:
            annotated = jax.tree.leaves(nnx.get_partition_spec(variable)) or [PartitionSpec()]
            is_usable = {*jax.tree.leaves(tuple(annotated[0]))} <= {*mesh.axis_names}
            return [
                leaf.sharding.spec
                if any(getattr(getattr(leaf, "sharding", None), "spec", ()))
                else (annotated[0] if is_usable else PartitionSpec())
                for leaf in jax.tree.leaves(variable)
            ]

        specs = ([spec(v) for _, v in nnx.to_flat_state(state)] for state in self._states)
        return Sharing(mesh, self._as_weights(*specs))

    def module(self, weights: Weights) -> nnx.Module:
        """A copy of the module that holds these weights."""
        old, tree = jax.tree.flatten(self._states)
        leaves = [keyed(*pair) for pair in zip(jax.tree.leaves(weights), old, strict=True)]
        return nnx.merge(self._graph, *jax.tree.unflatten(tree, leaves))

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        module = self.module(weights)
        if not training:
            set_eval(module)
        precision = self._precision
        products = jax.default_matmul_precision(precision) if precision else nullcontext()
        with promotion_for(weights), products:
            outputs = module(x)  # type: ignore[operator]
        pairs = zip(
            jax.tree.leaves(nnx.state(module, nnx.Not(nnx.Param))), weights.state, strict=True
        )
        return outputs, [jnp.asarray(plain(new), old.dtype) for new, old in pairs]

    def path_terms(self, weights: Weights, plus_one: bool) -> jax.Array:
        return path_terms(self.module(weights), plus_one)
