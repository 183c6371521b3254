"""A user's own measures of the validation rows, which are no part of the loss."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.jax_tools.trees import described
from gequiv.jax_tools.types import PyTree
from gequiv.losses.broadcasting import crosses_rows
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.models import promotion_for
from gequiv.train.problem.problem import Metric, Problem, blaming


def checked_metrics(metrics: Mapping[str, Metric] | None) -> tuple[tuple[str, Metric], ...]:
    """In the order of their names, which a resumed fit thus need not repeat."""
    if metrics is None:
        return ()
    if not isinstance(metrics, Mapping) or not all(
        name and isinstance(name, str) and callable(metric) for name, metric in metrics.items()
    ):
        raise InputError(
            'metrics takes a dict of functions of the outputs and y, as in {"accuracy": f}.'
        )
    return tuple(sorted(metrics.items()))


def with_metrics(problem: Problem, metrics: tuple[tuple[str, Metric], ...]) -> Problem:
    for name, _ in metrics:
        if name in ("loss", *problem.terms) or f"val_{name}" in problem.terms:
            raise InputError(
                f"The history has 'val_{name}' for the loss already. Rename the metric {name!r}."
            )
    return replace(problem, metrics=metrics)


def metric_means(problem: Problem, weights: Weights, outputs: PyTree, batch: Batch) -> jax.Array:
    """(metrics,): the weighted mean of each over the batch."""
    with promotion_for(weights):
        values = [_values(name, metric, outputs, batch) for name, metric in problem.metrics]
    return jnp.array([batch.mean(by_row) for by_row in values])


def _values(name: str, metric: Metric, outputs: PyTree, batch: Batch) -> jax.Array:
    with blaming(f"The metric {name!r} cannot take the outputs and y", (outputs, batch.y)):
        values = metric(outputs, batch.y)
        is_crossed = crosses_rows(metric, outputs, batch.y)
    if is_crossed:
        raise InputError(
            f"The metric {name!r} broadcasts the outputs, {described(outputs)}, against y, "
            f"{described(batch.y)}, and so sets each row against every other. Give both sides one "
            "shape, as in outputs[:, 0] - y."
        )
    if getattr(values, "shape", ())[:1] != (batch.size,) or jnp.iscomplexobj(values):
        raise InputError(
            f"The metric {name!r} must give an array with a real value for each of {batch.size:,} "
            f"rows, and gave {described(values)}. Leave out the mean over rows."
        )
    return jnp.asarray(values, float)
