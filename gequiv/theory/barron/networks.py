"""Models as the Barron paper sees them: the neurons of a group-averaged two-layer net."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

import jax
import numpy as np
from flax import nnx

from gequiv.datasets.synthetic.barron import BarronMeasure, activate
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.nn import LEN, GroupAveragedMLP
from gequiv.ops.activations import Activation

if TYPE_CHECKING:
    from gequiv.models.finished.predictor import Predictor


class Training(NamedTuple):
    """What is known of how a model was trained."""

    target: Target | None = None
    rows: tuple | None = None
    penalty: float | None = None
    barron_norm: float | None = None


class LoadedRun(NamedTuple):
    """A model from `gq.load`, which brings its scaling and says how it was trained."""

    loaded: "Predictor"

    @property
    def output_scale(self) -> float:
        return float(self.loaded.scaling.y_scale[0])

    def by_name(self, x: object) -> object:
        """A DataFrame that has the run's features, with those in order; anything else as it is."""
        is_named = {*self.loaded.features} <= {*getattr(x, "columns", ())}
        return x[self.loaded.features] if is_named else x  # type: ignore[index]

    def scaled_inputs(self, x: np.ndarray) -> np.ndarray:
        return (x - self.loaded.scaling.x_shift) / self.loaded.scaling.x_scale

    def scaled_outputs(self, y: np.ndarray) -> np.ndarray:
        return (y - self.loaded.scaling.y_shift) / self.output_scale

    def training(self, given: Training) -> Training:
        """`given`, with its gaps filled from the config."""
        from gequiv.config.data import DataConfig
        from gequiv.config.symmetry import SymmetryConfig
        from gequiv.datasets.dataset import load_dataset  # pandas is needed for nothing else here
        from gequiv.models.finished.predictor import recorded_data

        tables = self.loaded.config
        data = DataConfig(**tables["data"])
        train = tables["train"]
        named = bool(data.path or data.target)
        recorded = Training(penalty=train["penalty"], barron_norm=train.get("barron_norm"))
        if data.weight is not None:
            raise InputError(
                "The bounds are for rows that count alike, and this run weighted them. Train it "
                "without data.weight."
            )
        if self.loaded.schema.gradients or self.loaded.schema.elements:
            raise InputError(
                "The bounds are for a fit to a table's values alone, and this run had gradients or "
                "a [molecule]. Train it without those."
            )
        if given.rows is None and not named and given.target is None:
            raise InputError(
                "This run's data were passed in from Python, so its config cannot find them. Pass "
                "its Target or its training rows."
            )
        if given.rows is None or data.target:
            symmetry = SymmetryConfig(**tables.get("symmetry", {}))
            source = None if named else given.target
            symmetry = SymmetryConfig() if source else symmetry  # a Target brings its own
            earlier = recorded_data(self.loaded)
            dataset = load_dataset(data, symmetry, source, earlier)
            if data.path and dataset.fingerprint != earlier.record.fingerprint:
                raise InputError(
                    f"{data.path} no longer gives the rows that this run trained on. Pass those."
                )
            rows = dataset.training_rows(data.samples, train["seed"])
            recorded = recorded._replace(target=dataset.target, rows=(rows.x, rows.y))
        return recorded._replace(**{k: v for k, v in given._asdict().items() if v is not None})


class AveragedNeurons(NamedTuple):
    """The function `mean_i mean_g a_i sigma(w_i . g x + b_i) + offset`."""

    neurons: BarronMeasure
    offset: float
    rep: Rep
    activation: Activation
    run: LoadedRun | None

    @property
    def is_scaled(self) -> bool:
        if self.run is None:
            return False
        scaling = self.run.loaded.scaling
        changes = scaling.x_shift, scaling.y_shift, scaling.x_scale - 1, scaling.y_scale - 1
        return any(np.any(change) for change in changes)

    def without_offset(self) -> BarronMeasure:
        """The same function with the offset as one more neuron: the paper's nets have none."""
        if not self.offset:
            return self.neurons
        biases = np.linspace(-8, 8, 65)
        heights = activate(self.activation, biases)
        best = (np.abs(heights) / (np.abs(biases) + 1)).argmax()
        a, w, b = self.neurons.a, self.neurons.w, self.neurons.b
        shares = np.append(a / len(a), self.offset / heights[best])
        return BarronMeasure(
            shares * len(shares), np.vstack([w, 0 * w[0]]), np.append(b, biases[best])
        )


def is_model(source: object) -> bool:
    return isinstance(getattr(source, "model", source), nnx.Module)


def read_model(model: object) -> AveragedNeurons:
    """A net's neurons, or a refusal that says how it differs from the paper's."""
    run = LoadedRun(cast("Predictor", model)) if hasattr(model, "scaling") else None
    with jax.enable_x64():  # without it, a float64 run's module holds rounded weights
        net = replace(run.loaded).model if run else model
    is_deep = isinstance(net, LEN) and len(net.hidden) != 1
    if is_deep or not isinstance(net, GroupAveragedMLP | LEN):
        raise InputError(
            "The theory covers nets with one hidden layer, as a GroupAveragedMLP or a LEN (in a "
            f"config, depth = 1), and this {type(net).__name__} is not one."
        )
    if net.rep_out.dim != 1 or not net.rep_out.is_trivial:
        kind = "invariant" if net.rep_out.is_trivial else "equivariant"
        raise InputError(
            f"The theory covers regression of one invariant output, and this model has "
            f"{net.rep_out.dim} {kind} output(s). Train a model for a single invariant target."
        )
    with jax.enable_x64():
        params = jax.tree.map(np.asarray, net.params)
    if any(map(np.iscomplexobj, jax.tree.leaves(params))):
        raise InputError("The theory is for real weights, and these are complex. Use a real net.")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise InputError("The model's weights are not finite. Train it with a lower learning rate.")
    params = jax.tree.map(lambda leaf: leaf.astype(float), params)
    if isinstance(net, GroupAveragedMLP):
        a, w, b = (params[name] for name in "awb")
        return AveragedNeurons(BarronMeasure(a[:, 0], w, b), 0.0, net.rep_in, net.activation, run)
    if not net.hidden[0].generators.is_monomial:
        raise InputError(
            "The theory covers a LEN whose hidden units the group permutes, and this one mixes "
            "them. Build its hidden layer from G.regular() and G.cosets(H)."
        )
    with jax.enable_x64():
        (w, b), (a, offset) = jax.tree.map(np.asarray, net.pure.to_dense(params))
    orbits = net.hidden[0].orbits()
    first = [orbit[0] for orbit in orbits]
    shares = len(orbits) * np.array([len(orbit) for orbit in orbits])
    neurons = BarronMeasure(shares * a[first, 0], w.T[first], b[first])
    return AveragedNeurons(neurons, float(offset[0]), net.rep_in, net.activation, run)
