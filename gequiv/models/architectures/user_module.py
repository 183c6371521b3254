"""A user's own NNX module as an architecture."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import jax
import numpy as np
from flax import nnx

from gequiv.datasets.columns.layout import RowLayout
from gequiv.errors import InputError
from gequiv.jax_tools.trees import described
from gequiv.jax_tools.types import Params, PyTree
from gequiv.models.architectures.base import Architecture, DataSymmetry, Factory
from gequiv.models.architectures.shaped_model import ShapedModel
from gequiv.signature.modules import set_eval
from gequiv.signature.probes import fixed_weights, probe
from gequiv.signature.signature import Signature
from gequiv.signature.traces import digest, fingerprint, with_gradient
from gequiv.store.checkpoints.state import Weights
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run, stored_dtype
from gequiv.train.problem.problem import blaming


class ModuleArchitecture(Architecture):
    """gequiv cannot read the user's code, so it knows the model by what it computes."""

    model: ShapedModel
    is_probed = True

    def __init__(self, factory: Factory, run: Run, symmetry: DataSymmetry) -> None:
        self._name, self._symmetry = run.kind, symmetry
        self.dtype = stored_dtype(run.dtype)
        layout = symmetry.layout
        run = replace(
            run,
            input_shape=layout.input_shape or (symmetry.rep_in.dim,),
            output_shape=layout.target_shape or (symmetry.rep_out.dim,),
        )
        with jax.enable_x64(run.dtype == "float64"):
            module = factory(symmetry.rep_in, symmetry.rep_out, run, nnx.Rngs(run.seed))
            if not isinstance(module, nnx.Module):
                raise InputError(
                    f"The model {run.kind!r} must return a Flax NNX module, not "
                    f"{type(module).__name__}. Wrap a function in one, as nnx.Sequential does."
                )
            self._module = module
            self.model = ShapedModel(module, layout._replace(has_ids=False), run.precision)
            self._first = self.model.first_weights()
        if any(map(np.iscomplexobj, self._first.params)):
            raise InputError(
                f"The model {run.kind!r} has complex parameters, and a sweep trains real ones. "
                "Hold the real and imaginary parts as two."
            )
        if run.dtype == "float64":
            params = [leaf.astype(np.float64) for leaf in self._first.params]
            self._first = self._first._replace(params=params)
        if run.dtype == "bfloat16":  # even if it has made its arrays in that
            self._first = jax.tree.map(_in_float32, self._first)
        self.shapes = jax.tree.map(lambda v: jax.ShapeDtypeStruct(v.shape, v.dtype), self._first)
        if layout.has_ids and not self._takes(self.model.layout):  # so floats stay the rule
            self.model, self.takes_ids = ShapedModel(module, layout, run.precision), True
        neurons = getattr(module, "neurons", None)
        self.neurons = neurons if isinstance(neurons, int) else None
        self.mean_field_width = self.model.mean_field_width

    def first_weights(self, seed: int) -> Weights:
        """The factory has drawn them already, from the run's seed."""
        return self._first

    def scales(self, output_gain: float) -> Params:
        pairs = zip(self.model.scales(output_gain), self.shapes.params, strict=True)
        return [scale.astype(like.dtype) for scale, like in pairs]

    def module(self, weights: Weights) -> nnx.Module:
        module = self.model.module(jax.device_put(weights))
        set_eval(module)
        return module

    def path_norm(self, weights: Weights, plus_one: bool) -> float | None:
        try:
            return super().path_norm(weights, plus_one)
        except InputError:
            return None

    def implementation_for(self, rows: int) -> str:
        net = self.model.network
        return net.implementation_for(rows, first_order=True) if net else "its own"

    @property
    def multiplications(self) -> int:
        return self.parameter_count

    def signature(self, rows: np.ndarray, skipped: int = 0) -> Signature:
        """What tells it from another of the same name. `rows` are scaled inputs, or empty."""
        x = rows.astype(self.dtype)
        probes = {}
        if len(x):
            with self._calling(x):
                probes = probe(self._results, fixed_weights(self.shapes, skipped), x)
        return Signature.of(self._module, probes=probes, rows=x.tolist(), skipped=skipped)

    @cached_property
    def behaviour(self) -> bytes:
        """Runs of one pack share a program and a signature, so both must be equal."""
        x = np.zeros((2, self._symmetry.rep_in.dim), self.dtype)

        def call(params: Params, state: PyTree, x: jax.Array) -> PyTree:
            weights = Weights(params, state)
            return [self.model.outputs(weights, x, training) for training in (False, True)]

        with self._calling(x):
            trace = fingerprint(with_gradient(call), *self.shapes, x)
        layers = (getattr(module, "pure", None) for _, module in nnx.iter_modules(self._module))
        keys = "implementation", "chunk_size"
        choices = [getattr(layer, key, None) for layer in layers for key in keys]
        return digest((trace, choices, Signature.of(self._module))).encode()

    def _results(self, weights: Weights, x: jax.Array) -> dict[str, PyTree]:
        """Without the run's precision, so that the caller's applies."""
        return {"model": ShapedModel(self._module, self.model.layout).outputs(weights, x, False)[0]}

    def _takes(self, layout: RowLayout) -> bool:
        """Whether it gives the right number of outputs for rows in this form."""
        x = jax.ShapeDtypeStruct((2, self._symmetry.rep_in.dim), self.dtype)
        call = partial(ShapedModel(self._module, layout).outputs, training=False)
        with jax.enable_x64(self.dtype == "float64"), suppress(Exception):  # `check` tells of it
            return self._are_outputs(jax.eval_shape(call, self.shapes, x)[0], 2)
        return False

    def _are_outputs(self, out: PyTree, rows: int) -> bool:
        shape, outputs = getattr(out, "shape", None), self._symmetry.rep_out.dim
        return shape == (rows, outputs) or (shape, outputs) == ((rows,), 1)

    @contextmanager
    def _calling(self, x: np.ndarray) -> Iterator[None]:
        what = f"The model {self._name!r}, with parameters in {self.dtype}, cannot take the inputs"
        with jax.enable_x64(self.dtype == "float64"), blaming(what, self.model.layout.inputs(x)):
            yield

    def check(self, rows: np.ndarray) -> None:
        x = rows.astype(self.dtype)
        count, layout = len(rows), self.model.layout
        if layout.input_shape and not self._takes(layout):
            self._refuse_if_flat()
        with self._calling(x), jax.default_matmul_precision("highest"):
            weights = jax.device_put(fixed_weights(self.shapes))
            out, among_others = (
                self._results(weights, jax.device_put(inputs))["model"]
                for inputs in (x, np.vstack([x[:1], x[1:] + 1]))
            )
        if not self._are_outputs(out, count):
            wanted = count, *(layout.target_shape or [self._symmetry.rep_out.dim])
            raise InputError(
                f"The model {self._name!r} returns shape {described(out)} for {count} rows, "
                f"and the targets need {wanted}. Give it rep_out.dim outputs."
            )
        out, among_others = np.asarray(out, float), np.asarray(among_others, float)
        if not np.allclose(among_others[0], out[0], rtol=1e-3, atol=1e-5, equal_nan=True):
            raise InputError(
                f"In eval() mode, the model {self._name!r} mixes the rows of a batch, so its "
                "errors would depend on the batches. Use running statistics, as nnx.BatchNorm does."
            )

    def _refuse_if_flat(self) -> None:
        shape, has_ids = self._symmetry.layout.input_shape, self._symmetry.layout.has_ids
        flat = self._symmetry.layout._replace(input_shape=())
        if any(self._takes(flat._replace(has_ids=ids)) for ids in {False, has_ids}):
            raise InputError(
                f"The model {self._name!r} takes flat rows of {self._symmetry.rep_in.dim:,} "
                f"inputs, and gets each row in its own shape, {shape}. Begin the model with "
                "x.reshape(len(x), -1), as in nnx.Sequential(lambda x: x.reshape(len(x), -1), "
                "model), or flatten the data in that way."
            )

    def require_same(
        self, stored: Json | None, kind: str, *, resuming: bool = False, other_run: bool = False
    ) -> None:
        if stored is None:
            return
        then = replace(Signature(**stored), settings={}) if other_run else Signature(**stored)
        now = self.signature(np.array(then.rows), then.skipped)
        if changes := then.changes(now, resuming=resuming):
            change = changes.get("model")
            change = change or f"it has other representations, and {changes['symmetry']}"
            raise InputError(
                f"The model {kind!r} is not the one that was trained: {change}. Pass it as it "
                "was then, or train the new one in a new directory. A label or counter may change "
                "if its name begins with _."
            )


def _in_float32(leaf: np.ndarray) -> np.ndarray:
    return leaf.astype(np.float32) if leaf.dtype.name == "bfloat16" else leaf
