"""A shallow net's Jacobians in its parameters, written out, which spares the autodiff."""

import jax
import jax.numpy as jnp

from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.shallow import Shallow, Units


def points_of(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1]).astype(float)


def closed_form(form: Shallow, units: Units, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The outputs (..., k), and their Jacobian (..., k, parameters)."""
    rows, outputs = points_of(x), len(units.shift)
    images = form.images(rows)
    arguments = form.arguments(units.inner, rows)
    hidden = form.sigma(arguments)
    slopes = form.slope(arguments)
    responses, eye = form.responses(hidden), jnp.eye(outputs)
    if form.backs is None:
        pulls = jnp.einsum("gin,dgn->idn", slopes, images)
        inner = pulls[..., None] * (units.outer / len(hidden))[:, None, None]
        outer = responses[:, 0, :, :, None] * eye[None, :, None]
    else:
        reach = jnp.einsum("goc,ic->goi", form.backs / len(hidden), units.outer)
        inner = jnp.einsum("gin,goi,dgn->idno", slopes, reach, images)
        outer = responses.swapaxes(2, 3)
    shift = jnp.broadcast_to(eye[:, None], (outputs, len(rows), outputs))
    per_unit = Units(*(part.reshape(*part.shape[:-2], -1) for part in (inner, outer, shift)))
    shape = (*x.shape[:-1], outputs)
    values = form.outputs(units, responses)
    return values.T.reshape(shape), form.pulled_back(per_unit).T.reshape(*shape, -1)


def closed_form_along(
    form: Shallow, units: Units, x: jax.Array, derivatives: Derivatives
) -> tuple[jax.Array, jax.Array]:
    """The outputs' derivatives, as (rows, outputs, directions), and their Jacobian.

    With z = w . [g x, 1], a neuron's derivative along t is sigma'(z) w . [g t, 0]. That has the
    slope sigma''(z) (w . [g t, 0]) [g x, 1] + sigma'(z) [g t, 0] in w.
    """
    rows = points_of(x)
    outputs = len(units.shift)
    tangents = derivatives.dense_tangents
    images = form.images(rows)
    turned = form.tangent_images(tangents)
    slopes, pull = jax.vjp(form.slope, form.arguments(units.inner, rows))
    bends = pull(jnp.ones_like(slopes))[0][:, :, None] * form.rates(units.inner, tangents)
    turned = jnp.broadcast_to(turned, (*turned.shape[:3], len(rows)))
    responses = form.respond_along(units.inner, rows, tangents)
    if form.backs is None:
        pulls = jnp.einsum("gikn,dgn->idkn", bends, images)
        pulls += jnp.einsum("gin,dgkn->idkn", slopes, turned)
        inner = pulls[:, :, None] * (units.outer / len(slopes))[:, None, :, None, None]
        outer = responses * jnp.eye(outputs)[None, :, :, None]
    else:
        reach = jnp.einsum("goc,ic->goi", form.backs / len(slopes), units.outer)
        inner = jnp.einsum("gikn,goi,dgn->idokn", bends, reach, images)
        inner += jnp.einsum("gin,goi,dgkn->idokn", slopes, reach, turned)
        outer = responses
    inner, outer = (part.reshape(*part.shape[:2], -1) for part in (inner, outer))
    jacobian = form.pulled_back(Units(inner, outer, jnp.zeros_like(outer[0])))
    jacobian = jacobian.reshape(len(jacobian), outputs, -1, len(rows)).transpose(3, 1, 2, 0)
    return form.along(units, rows, derivatives), jacobian
