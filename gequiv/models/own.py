"""A user's own NNX module as an architecture."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import jax
import numpy as np
from flax import nnx

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.models.architecture import Architecture, DataSymmetry
from gequiv.ops.trees import described
from gequiv.ops.types import Params, PyTree
from gequiv.store.files import Json
from gequiv.store.runs import Run
from gequiv.store.state import Weights
from gequiv.train.problem.models import ModuleModel
from gequiv.train.problem.problem import blaming

Factory = Callable[[Rep, Rep, Run, nnx.Rngs], nnx.Module]
"""Of `rep_in`, `rep_out`, a run's settings and its random streams."""

PROBE_ROWS, PROBE_VALUES = 7, 32
PROBE_TOLERANCE = 0.03
"""Wide enough for another device's bfloat16, and narrow enough for another activation."""


class ModuleArchitecture(Architecture):
    """gequiv cannot read the user's code, so it knows the model by what it computes."""

    model: ModuleModel

    def __init__(self, factory: Factory, run: Run, symmetry: DataSymmetry) -> None:
        self._name, self._symmetry, self.dtype = run.kind, symmetry, run.dtype
        with jax.enable_x64(run.dtype == "float64"):
            module = factory(symmetry.rep_in, symmetry.rep_out, run, nnx.Rngs(run.seed))
            if not isinstance(module, nnx.Module):
                raise InputError(
                    f"The model {run.kind!r} must return a Flax NNX module, not "
                    f"{type(module).__name__}. Wrap a function in one, as nnx.Sequential does."
                )
            self.model = ModuleModel(module)
            self._first = self.model.first_weights()
        if any(map(np.iscomplexobj, self._first.params)):
            raise InputError(
                f"The model {run.kind!r} has complex parameters, and a sweep trains real ones. "
                "Hold the real and imaginary parts as two."
            )
        if run.dtype == "float64":
            params = [leaf.astype(np.float64) for leaf in self._first.params]
            self._first = self._first._replace(params=params)
        self.shapes = jax.tree.map(lambda v: jax.ShapeDtypeStruct(v.shape, v.dtype), self._first)
        self.neurons = (
            neurons if isinstance(neurons := getattr(module, "neurons", None), int) else None
        )
        self.mean_field_width = self.model.mean_field_width

    def first_weights(self, seed: int) -> Weights:
        """The factory has drawn them already, from the run's seed."""
        return self._first

    def scales(self, output_gain: float) -> Params:
        pairs = zip(self.model.scales(output_gain), self.shapes.params, strict=True)
        return [scale.astype(like.dtype) for scale, like in pairs]

    def module(self, weights: Weights) -> nnx.Module:
        module = self.model.module(jax.device_put(weights))
        module.eval()
        return module

    def path_norm(self, weights: Weights, plus_one: bool) -> float | None:
        try:
            terms = self.model.path_terms(jax.device_put(weights), plus_one)
        except InputError:
            return None
        return float(np.linalg.norm(np.asarray(terms, float)))

    def implementation_for(self, rows: int) -> str:
        net = self.model.network
        return net.implementation_for(rows, first_order=True) if net else "its own"

    @property
    def multiplications(self) -> int:
        return self.parameter_count

    @cached_property
    def signature(self) -> Json:  # type: ignore[override]
        """Its shapes, and its first outputs for weights and inputs that never change."""
        shapes = str([leaf.shape for leaf in jax.tree.leaves(self.shapes)])
        outputs = np.nan_to_num(self._probe().ravel()[:PROBE_VALUES], posinf=0, neginf=0)
        digest = hashlib.sha256(shapes.encode()).hexdigest()[:16]
        return {"shapes": digest, "outputs": outputs.tolist()}

    @cached_property
    def behaviour(self) -> bytes:  # type: ignore[override]
        """A hash of the program for all that training computes of it, with its constants."""

        def everything(weights: Weights, x: jax.Array) -> PyTree:
            def training(params: Params) -> tuple[jax.Array, PyTree]:
                out, state = self.model.outputs(weights._replace(params=params), x, True)
                return out.sum(), (out, state)

            return jax.grad(training, has_aux=True)(weights.params), self.apply(weights, x)

        x = np.zeros((PROBE_ROWS, self._symmetry.rep_in.dim), self.dtype)
        signature = self.signature  # which refuses the wrong outputs
        with self._calling(x):
            program = jax.jit(everything).lower(self.shapes, x).as_text()
        return hashlib.sha256(f"{signature} {program}".encode()).digest()

    @contextmanager
    def _calling(self, x: np.ndarray) -> Iterator[None]:
        what = f"The model {self._name!r}, with parameters in {self.dtype}, cannot take the inputs"
        with jax.enable_x64(self.dtype == "float64"), blaming(what, x):
            yield

    def _probe(self) -> np.ndarray:
        rng, outputs = np.random.RandomState(0), self._symmetry.rep_out.dim
        x = rng.normal(size=(PROBE_ROWS, self._symmetry.rep_in.dim)).astype(self.dtype)

        def param(like: jax.ShapeDtypeStruct) -> np.ndarray:
            return (rng.normal(size=like.shape) / max(like.size, 1) ** 0.25).astype(like.dtype)

        def other(like: jax.ShapeDtypeStruct) -> np.ndarray:
            # Positive, as a variance must be. Integers become 1, so that a mask hides nothing.
            return rng.uniform(1.1, 1.5, like.shape).astype(like.dtype)

        weights = Weights(list(map(param, self.shapes.params)), list(map(other, self.shapes.state)))
        with self._calling(x), jax.default_matmul_precision("highest"):
            weights, changed = jax.device_put(weights), np.vstack([x[:1], x[1:] + 1])
            out, among_others = (
                self.model.outputs(weights, jax.device_put(rows), False)[0] for rows in (x, changed)
            )
        shape = getattr(out, "shape", None)
        if shape != (PROBE_ROWS, outputs) and (shape, outputs) != ((PROBE_ROWS,), 1):
            raise InputError(
                f"The model {self._name!r} returns shape {described(out)} for {PROBE_ROWS} rows, "
                f"and the targets need {(PROBE_ROWS, outputs)}. Give it rep_out.dim outputs."
            )
        out, among_others = np.asarray(out, float), np.asarray(among_others, float)
        if not np.allclose(among_others[0], out[0], rtol=1e-3, atol=1e-5, equal_nan=True):
            raise InputError(
                f"In eval() mode, the model {self._name!r} mixes the rows of a batch, so its "
                "errors would depend on the batches. Use running statistics, as nnx.BatchNorm does."
            )
        return out


def require_same_model(stored: Json | None, now: Architecture, kind: str) -> None:
    """Refuse weights that were trained under another function of this name."""
    if stored is None or now.signature is None:
        return
    then, outputs = np.array(stored["outputs"]), np.array(now.signature["outputs"])
    if stored["shapes"] != now.signature["shapes"]:
        change = "its arrays have other shapes"
    elif np.abs(outputs - then).max() > PROBE_TOLERANCE * np.abs(then).max():
        change = "it computes another function"
    else:
        return
    raise InputError(
        f"The model {kind!r} is not the one that was trained: {change}. Pass it as it was then, "
        "or train the new one in a new directory."
    )
