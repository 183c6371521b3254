"""A regressor and a classifier for scikit-learn, which train as `gequiv train` does.

This module needs the extra `sklearn`, which `pip install "gequiv[sklearn]"` installs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from gequiv.config.reading import read_config
from gequiv.config.tables import ModelConfig, TrainConfig
from gequiv.errors import InputError, Interrupted, import_extra, suggest
from gequiv.groups import Rep
from gequiv.groups.group import require_real
from gequiv.groups.orbits import inverses, walk
from gequiv.models.finished.portable import loaded_from_files, model_files
from gequiv.store.files import Json
from gequiv.store.run_directory.results import read_results
from gequiv.sweep.execution.stages import train_directory

_PURPOSE = "The scikit-learn adapter"
if TYPE_CHECKING:
    from sklearn import base
else:
    base = import_extra("sklearn.base", "sklearn", _PURPOSE)
multiclass = import_extra("sklearn.utils.multiclass", "sklearn", _PURPOSE)
validation = import_extra("sklearn.utils.validation", "sklearn", _PURPOSE)

__all__ = ["EquivariantClassifier", "EquivariantRegressor"]

_TABLES = (
    dict.fromkeys(("test", "validation", "split", "scale"), "data")
    | dict.fromkeys(ModelConfig.model_fields, "model")
    | dict.fromkeys(TrainConfig.model_fields, "train")
)
"""The table of a config that each setting belongs to."""


class _Estimator(base.BaseEstimator):
    def __init__(
        self, rep_in: Rep | None = None, rep_out: Rep | None = None, **settings: Any
    ) -> None:
        self.rep_in, self.rep_out, self._settings = rep_in, rep_out, settings

    def __getattr__(self, name: str) -> Any:
        if name in (settings := vars(self).get("_settings", {})):
            return settings[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _TABLES:
            name, value = "_settings", self._settings | {name: value}
        super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> Json:
        """Return `rep_in`, `rep_out` and the settings that were given, whatever `deep` is."""
        return super().get_params(deep) | self._settings

    def set_params(self, **params: Any) -> Self:
        """Change those of the representations and settings that `params` names, and return self."""
        reps = {key: params.pop(key) for key in ("rep_in", "rep_out") if key in params}
        self._settings = self._settings | params
        return super().set_params(**reps)

    def __getstate__(self) -> Json:
        """A pickle holds the model in a run directory's format, which later releases open."""
        return {key: value for key, value in super().__getstate__().items() if key != "predictor_"}

    def __setstate__(self, state: Json) -> None:
        super().__setstate__(state)
        if "_files" in state:
            self.predictor_ = loaded_from_files(self._files)

    def _train(self, x: np.ndarray, y: np.ndarray, task: str, outputs: int) -> None:
        for key in sorted(self._settings.keys() - _TABLES):
            raise InputError(f"There is no setting {key!r}. {suggest(key, _TABLES)}")
        data = {"inputs": ["x"], "targets": ["y"], "task": task, "test": 0}
        config: Json = {"data": data, "symmetry": self._symmetry(x.shape[1], outputs)}
        settings = {key: value for key, value in self._settings.items() if value is not None}
        for key, value in settings.items():
            config.setdefault(_TABLES[key], {})[key] = value
        if not _validates(config):
            data.setdefault("validation", 0)
        with TemporaryDirectory() as folder:
            try:
                train_directory(read_config(config), Path(folder), (x, y))
            except Interrupted:
                raise KeyboardInterrupt from None  # since what it saved is deleted
            if read_results(folder)["status"][0] != "done":
                raise InputError("Training diverged. Set a lower learning_rate.")
            self._files = model_files(Path(folder))
        self.predictor_ = loaded_from_files(self._files)

    def _symmetry(self, inputs: int, outputs: int) -> Json:
        """The `[symmetry]` table."""
        if self.rep_in is None:
            if self.rep_out is not None:
                raise InputError("rep_out needs rep_in, which says how the group moves the inputs.")
            return {}
        rep_in = _checked("rep_in", self.rep_in, inputs, "columns of X")
        rep_out = rep_in.group.trivial(outputs) if self.rep_out is None else self.rep_out
        require_real(rep_in, _checked("rep_out", rep_out, outputs, "targets or classes"))
        if rep_in.is_trivial and rep_out.is_trivial:
            return {}
        sides = zip(_generators(rep_in, ""), self._output_generators(rep_out), strict=True)
        return {"generators": [inner | outer for inner, outer in sides]}

    def _output_generators(self, rep_out: Rep) -> list[Json]:
        return _generators(rep_out, "output_")

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        validation.check_is_fitted(self, "predictor_")
        return np.asarray(self.predictor_(validation.validate_data(self, X, reset=False)))


class EquivariantRegressor(base.MultiOutputMixin, base.RegressorMixin, _Estimator):
    """A scikit-learn regressor that obeys a finite symmetry exactly.

    It scales the rows itself, in a way that keeps the symmetry. A step before it in a pipeline must
    keep that too, which `StandardScaler` does not.

    Args:
        rep_in: The group's action on the columns of `X`. By default there is no symmetry.
        rep_out: Its action on the targets. By default they are invariant.
        **settings: Any keys of a config's `[model]` and `[train]`, and `test`, `validation`,
            `split` and `scale` of its `[data]`. `test` is 0 by default. As in a config, the kind is
            "auto" unless a setting describes the model or its solver. With `kind="auto"`, such
            settings bind every candidate.

    Attributes:
        predictor_: After `fit`, the model as a `gequiv.Predictor` of arrays, which gives intervals.
            They are only approximate, or refused, unless `test` holds out some rows.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> from gequiv.interop.sklearn import EquivariantRegressor
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> model = EquivariantRegressor(gq.groups.symmetric(2).natural(), width=8)
        >>> model.fit(x, x.max(axis=1)).predict([[1.0, -0.5], [-0.5, 1.0]]).round(1)
        array([1., 1.])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on `X` (rows, inputs) and `y` (rows,) or (rows, targets), and return self."""
        x, targets = validation.validate_data(
            self, X, y, dtype=float, multi_output=True, y_numeric=True
        )
        targets = np.asarray(targets, float)
        self._row_shape = targets.shape[1:]
        self._train(x, targets, "regression", targets[0].size)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the targets of each row of `X`, in the shape that `y` had."""
        return self._outputs(X).reshape(-1, *self._row_shape)


class EquivariantClassifier(base.ClassifierMixin, _Estimator):
    """A scikit-learn classifier that obeys a finite symmetry exactly.

    Args:
        rep_in: The group's action on the columns of `X`. By default there is no symmetry.
        rep_out: How it permutes the classes, in sorted order. By default it moves none.
        **settings: As for `EquivariantRegressor`.

    Attributes:
        classes_: After `fit`, the labels in sorted order.
        predictor_: The model as a `gequiv.Predictor`, whose classes are positions in `classes_`.

    Example:
        Exchanging the two inputs exchanges the two classes.

        >>> import numpy as np
        >>> import gequiv as gq
        >>> from gequiv.interop.sklearn import EquivariantClassifier
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> pair = gq.groups.symmetric(2).natural()
        >>> model = EquivariantClassifier(pair, pair, width=8)
        >>> model.fit(x, x.argmax(axis=1)).predict([[1.0, -0.5], [-0.5, 1.0]])
        array([0, 1])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on `X` (rows, inputs) and the labels `y` (rows,), and return self."""
        x, labels = validation.validate_data(self, X, y, dtype=float)
        multiclass.check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise InputError("y holds one class, and a classifier needs two. Add rows of another.")
        self._train(x, codes, "classification", len(classes))
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest class of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return (rows, classes): the probabilities of `classes_` for each row of `X`."""
        logits = self._outputs(X)
        order = np.argsort(np.array(self.predictor_.classes, int))
        return scipy.special.softmax(logits[:, order], axis=1)

    def _output_generators(self, rep_out: Rep) -> list[Json]:
        if not rep_out.is_permutation:
            raise InputError("A classifier's rep_out must permute the classes, with no signs.")
        return [{"classes": _cycles(perm)} for perm in rep_out.generators.perms]


def _validates(config: Json) -> bool:
    """Whether anything is chosen on validation rows. Otherwise all rows are trained on."""
    tables = read_config(config)
    return tables.model.kind == "auto" or tables.train.penalty == "auto" or tables.sets("patience")


def _checked(name: str, rep: object, dim: int, counted: str) -> Rep:
    if not isinstance(rep, Rep):
        raise InputError(f"{name} is a gequiv.Rep, such as group.natural(); got {rep!r:.80}.")
    if rep.dim != dim:
        raise InputError(f"{name} acts on {rep.dim} features, and there are {dim} {counted}.")
    return rep


def _generators(rep: Rep, prefix: str) -> list[Json]:
    """One side of each `[[symmetry.generators]]`."""
    if not rep.is_signed_permutation:
        return [{f"{prefix}matrix": matrix} for matrix in rep.generators.dense()]
    pairs = zip(rep.generators.perms, rep.generators.signs, strict=True)
    return [{f"{prefix}perm": perm, f"{prefix}sign": sign} for perm, sign in pairs]


def _cycles(perm: np.ndarray) -> list[list[int]]:
    """Position i takes the class at `perm[i]`, so that class moves on to i."""
    moves = inverses(perm[None])
    cycles = (list(walk(moves, start)) for start in range(len(perm)))
    return [cycle for cycle in cycles if len(cycle) > 1 and cycle[0] == min(cycle)]
