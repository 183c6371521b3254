"""A layer's description of its parameters, and the check of given ones against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError
from gequiv.jax_tools.conversion import as_array, is_inexact
from gequiv.jax_tools.trees import described
from gequiv.jax_tools.types import DType, Params
from gequiv.ops.numerics import per_feature
from gequiv.ops.tiles import replicated
from gequiv.pure.initializers import Boxed, Initializer, drawn
from gequiv.pure.matrices import Matrices


@dataclass(frozen=True, eq=False)
class ParameterSpec:
    """A parameter's shape, and the normal distribution of its first value."""

    shape: tuple[int, ...]
    deviation: float | np.ndarray = 0.0
    """One standard deviation, or one for each of the `runs`."""
    mean: float = 0.0
    runs: Sequence[int] = ()
    """The lengths of a vector's parts, so that describing a huge layer takes no memory."""
    initializer: Initializer | None = None
    """A user's, in the place of that distribution."""
    matrices: Matrices | None = None
    """How initialisers and optimisers should see it, if not as it is stored."""

    @property
    def std(self) -> float | np.ndarray:
        """The standard deviations, in a form that broadcasts to `shape`."""
        return np.repeat(self.deviation, self.runs) if len(self.runs) > 1 else self.deviation

    def draw(self, key: jax.Array, dtype: DType) -> Boxed:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if self.initializer:
            return drawn(self.initializer, key, self.shape, dtype, self.matrices)
        if not np.any(self.deviation):
            return jnp.full(self.shape, self.mean, dtype)
        noise = jax.random.normal(key, self.shape, dtype)
        return self.mean + noise * per_feature(self.std, noise)


def checked_parameters(params: Params, specs: Params, dtype: DType, layer: str) -> Params:
    """`params` as plain dicts and lists of arrays, with the names and shapes that `specs` has.

    Any mapping or sequence will do, and an entry of None is absent. Integers become `dtype`, and an
    explicitly sharded array is gathered, since implementations cut and reorder it.
    """

    def refusal(fault: str) -> InputError:
        return InputError(
            f"This {layer} takes parameters of shapes {described(specs)}, but {fault}. Use the "
            "parameters that its own init returned."
        )

    def checked(given: Params, spec: Params, path: str) -> Params:
        if isinstance(spec, ParameterSpec):
            array = as_array(given) if not isinstance(given, Mapping) else None
            if array is None or array.shape != spec.shape:
                raise refusal(f"{path} is {described(given if array is None else array)}")
            return replicated(
                array if is_inexact(array) else array.astype(jax.dtypes.canonicalize_dtype(dtype))
            )
        if isinstance(spec, list):
            if not isinstance(given, Sequence) or len(given) != len(spec):
                raise refusal(f"{path} is {described(given)}, not a list of {len(spec)}")
            return [checked(given[i], part, f"{path}[{i}]") for i, part in enumerate(spec)]
        if not spec and not jax.tree.leaves(given):
            return {}
        if not isinstance(given, Mapping):
            raise refusal(f"{path} is a {type(given).__name__}, not a dict")
        names = [name for name in given if jax.tree.leaves(given[name])]
        faults = [f"{path}[{name!r}] is unknown" for name in names if name not in spec]
        faults += [f"{path}[{name!r}] is missing" for name in spec if given.get(name) is None]
        if faults:
            raise refusal(" and ".join(faults))
        return {
            name: checked(given[name], part, f"{path}[{name!r}]") for name, part in spec.items()
        }

    return checked(params, specs, "params")
