"""A user's own NNX module as an architecture."""

import hashlib
import warnings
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
from gequiv.ops.types import Params
from gequiv.store.files import Json
from gequiv.store.outlines import outlined
from gequiv.store.runs import Run
from gequiv.store.state import Weights
from gequiv.store.traces import digest, environment
from gequiv.train.identity import model_fingerprint
from gequiv.train.problem.models import ModuleModel
from gequiv.train.problem.problem import blaming

Factory = Callable[[Rep, Rep, Run, nnx.Rngs], nnx.Module]
"""Of `rep_in`, `rep_out`, a run's settings and its random streams."""

PROBE_ROWS, PROBE_VALUES = 7, 32
PROBE_TOLERANCE, FOREIGN_TOLERANCE = 1e-4, 0.03
"""The second is for other libraries or devices, and is wide enough for their bfloat16."""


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
            self._module, self.model = module, ModuleModel(module, precision=run.precision)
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
            return super().path_norm(weights, plus_one)
        except InputError:
            return None

    def implementation_for(self, rows: int) -> str:
        net = self.model.network
        return net.implementation_for(rows, first_order=True) if net else "its own"

    @property
    def multiplications(self) -> int:
        return self.parameter_count

    @cached_property
    def signature(self) -> Json:  # type: ignore[override]
        """Its shapes, its fingerprints, and some outputs for fixed weights and inputs."""
        shapes = str([leaf.shape for leaf in jax.tree.leaves(self.shapes)])
        outputs = np.nan_to_num(self._probe().ravel()[:PROBE_VALUES], posinf=0, neginf=0)
        x = np.zeros((PROBE_ROWS, self._symmetry.rep_in.dim), self.dtype)
        with self._calling(x):
            # Stored fingerprints are of the module alone, without the run's precision.
            call = ModuleModel(outlined(self._module)).outputs
            inference, training = (
                model_fingerprint(call, self.shapes, x, on) for on in (False, True)
            )
        return {
            "shapes": hashlib.sha256(shapes.encode()).hexdigest()[:16],
            "outputs": outputs.tolist(),
            "inference": inference,
            "training": training,
            "dtype": self.dtype,
            "environment": environment(),
        }

    @cached_property
    def behaviour(self) -> bytes:  # type: ignore[override]
        """The signature is blind to routes, and runs that share a program must not be."""
        layers = (getattr(own, "pure", None) for _, own in nnx.iter_modules(self._module))
        routes = [
            getattr(own, key, None) for own in layers for key in ("implementation", "chunk_size")
        ]
        return digest((self.signature, routes)).encode()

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
        model = ModuleModel(self._module, precision="highest")
        with self._calling(x):
            weights, changed = jax.device_put(weights), np.vstack([x[:1], x[1:] + 1])
            out, among_others = (
                model.outputs(weights, jax.device_put(rows), False)[0] for rows in (x, changed)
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


def require_same_model(
    stored: Json | None, now: Architecture, kind: str, *, resuming: bool = False
) -> None:
    """Refuse weights that were trained under another function of this name.

    Equal fingerprints settle it. Other ones may come from an upgrade or a harmless edit, so the
    probe then has a say. Only when `resuming` does the model's behaviour in training count.
    """
    if stored is None or (own := now.signature) is None:
        return
    modes = ("inference", "training") if resuming else ("inference",)
    retraced = [mode for mode in modes if stored.get(mode) != own[mode]]
    is_comparable = all(stored.get(key) == own[key] for key in ("environment", "dtype"))
    then = np.array(stored["outputs"])
    tolerance = PROBE_TOLERANCE if is_comparable else FOREIGN_TOLERANCE
    if stored["shapes"] != own["shapes"]:
        change = "its arrays have other shapes"
    elif not retraced:
        return
    elif np.abs(own["outputs"] - then).max() > tolerance * np.abs(then).max():
        change = "it computes another function"
    elif resuming and is_comparable:
        change = f"in {retraced[0]} it traces to another computation, or has other constants"
    else:
        if stored.get("dtype") == own["dtype"]:
            warnings.warn(
                f"The model {kind!r} traces to another computation than when it was trained, "
                f"though a few outputs agree to {tolerance:.2%}. Make sure that it is the same.",
                stacklevel=2,
            )
        return
    raise InputError(
        f"The model {kind!r} is not the one that was trained: {change}. Pass it as it was then, "
        "or train the new one in a new directory."
    )
