"""All that gequiv does differently on a CPU, a GPU and a TPU.

Code asks the profile for a named fact, and never compares the platform's name. A CPU's numbers are
fitted to timings, a GPU's to an H200, and a TPU's are estimates.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gequiv.device.platform import platform


class TransformCosts(NamedTuple):
    """For a net with one hidden layer, in multiply-adds of a matrix product."""

    passes: float
    """For each hidden value: the activation, and its trips through memory."""
    spectral_passes: float
    parity_passes: float
    """These two are for the further trips that each of those implementations takes."""
    start: float
    """For a call: the further kernels that a transform launches."""
    max_product_rate: float
    """With products faster than this, memory is the limit, and no transform pays."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    # What the device can do.
    uses_host_memory: bool
    has_cheap_scatters: bool
    """Whether adding into one place many times is quick, and rounds alike in every run."""
    skips_tiles: bool
    """Whether a loop may stop at the last tile that holds a real row, which only the data tell."""
    runs_pallas: bool
    has_fused_attention: bool
    """Whether JAX can hand attention to cuDNN, whose kernel stores no scores."""
    has_float64: bool
    has_cheap_calls: bool
    """Whether a call on few rows takes little time, so that joining calls gains nothing."""
    trains_runs_in_turn: bool
    """Whether a pack's runs go one after another, and not all at once under `vmap`."""

    # Sizes.
    tile_entries: int
    """The hidden values in a tile of rows."""
    tiles_fit_cache: bool
    """Whether a tile is as short as the cache wants, and not as long as memory allows."""
    shallow_tile_bytes: int | None
    """A tile's hidden values in a net with one hidden layer, or None to follow `tile_entries`."""
    max_parity_rows: int
    """In a tile. The butterflies wait on memory, so a longer one would only crowd the cache."""
    averaged_rows: int
    """The rows, over all their images, that a group average evaluates together."""
    predicted_rows: int
    """The rows that a trained model takes at a time."""
    timed_rows: int
    """A batch that fills the device, for the doctor's timings."""

    # A sweep's plan.
    max_pack_bytes: int | None
    """None where a pack may take most of the device's free memory."""
    max_packed_runs: int
    """On one device."""
    compile_seconds: float
    step_seconds: float
    """What each run's step takes, however small."""
    speed: float
    """As a multiple of a CPU core's."""

    # Costs, by which "auto" chooses.
    product_rates: Mapping[int, float]
    """By the operands' bits: how much faster products can be than those in full float32."""
    copy_cost: float
    """Of reading and writing one float32, in multiplications of a large product."""
    start_cost: float
    """Of one more small product, with the operations round it, in the same unit."""
    fourier_passes: float
    lattice_passes: float
    """These two multiply a transform's copies, some of which a CPU's cache hides."""
    max_gathered_entries: int
    """The longest table by which a dense matrix is one gather, where operations count."""
    plain_implementation: str
    """That of a net with one hidden layer, where no other pays."""
    max_fused_operations: int
    """For each hidden value. Up to this many, recomputing it in fused sums beats storing it."""
    transform_costs: TransformCosts | None
    """None where the implementations that transform the inputs were never timed."""

    # The compiler.
    xla_options: Mapping[str, Any]
    """For each of gequiv's own programs, so that it rounds alike in every process."""
    has_two_generators: bool
    """Whether XLA may have an older code generator, which compiles a third faster."""
    overlaps_kernels: bool
    """Whether `xla_options` let small kernels run at the same time."""
    fuses_reshapes_badly: bool
    """Whether XLA folds a reshaping into a loop or a thin product, which is then slow."""
    wants_features_last: bool
    """Whether a convolution inside a loop is slow unless its features are the last axis."""
    miscompiles_joins: bool
    """Whether XLA can get a concatenation of three or more repeated parts wrong."""
    aborts_on_bfloat16_slices: bool
    """Whether a narrow one may abort the process, as in jaxlib 0.12.1."""


ONE_GRAPH: dict[str, Any] = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}
"""A whole loop is one CUDA graph. Its steps never wait for the host, and small kernels overlap.

That needs a driver for CUDA 12.3 or later. The host still leads a loop that calls back to it, or
that calls cuSOLVER, as "lm" and the exchange do.
"""

REPEATABLE_KERNELS: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_deterministic_ops": True,
    "xla_disable_hlo_passes": "scatter_determinism_expander,scatter_expander,triton-gemm-rewriter",
}
"""No kernel is picked by a timing, which differs between processes, and no library adds atomically.

Scatters stay as they are. Of XLA's two repeatable forms, one is wrong in jax 0.11.2 for a
subtraction and for a sum under `vmap`, and the other takes the indices one by one. Matrix products
go to cuBLAS, since Triton's can be far slower untuned. Turning Triton off would also stop XLA from
splitting long sums.
"""

CPU = Profile(
    uses_host_memory=True,
    has_cheap_scatters=True,
    skips_tiles=True,
    runs_pallas=False,
    has_fused_attention=False,
    has_float64=True,
    has_cheap_calls=True,
    trains_runs_in_turn=True,
    tile_entries=2**20,
    tiles_fit_cache=True,
    shallow_tile_bytes=None,
    max_parity_rows=256,
    averaged_rows=4096,
    predicted_rows=1024,
    timed_rows=4096,
    max_pack_bytes=2**29,
    max_packed_runs=256,
    compile_seconds=3.0,
    step_seconds=1e-5,
    speed=1,
    product_rates={16: 2, 32: 1, 64: 1 / 2},
    copy_cost=100,
    start_cost=4e5,
    fourier_passes=1,
    lattice_passes=1,
    max_gathered_entries=2**16,
    plain_implementation="tiled",
    max_fused_operations=0,
    transform_costs=TransformCosts(
        passes=96, spectral_passes=12, parity_passes=0, start=0, max_product_rate=math.inf
    ),
    xla_options={},
    has_two_generators=True,
    overlaps_kernels=False,
    fuses_reshapes_badly=True,
    wants_features_last=True,
    miscompiles_joins=True,
    aborts_on_bfloat16_slices=True,
)

GPU = Profile(
    uses_host_memory=False,
    has_cheap_scatters=False,
    skips_tiles=False,
    runs_pallas=True,
    has_fused_attention=True,
    has_float64=True,
    has_cheap_calls=False,
    trains_runs_in_turn=False,
    tile_entries=2**28,
    tiles_fit_cache=False,
    shallow_tile_bytes=2**28,  # smaller ones were slower, even those that fit in the L2 cache
    max_parity_rows=sys.maxsize,
    averaged_rows=2**17,
    predicted_rows=8192,
    timed_rows=65_536,
    max_pack_bytes=None,
    max_packed_runs=4096,
    compile_seconds=1.5,
    step_seconds=0,
    speed=500,
    product_rates={16: 15, 32: 7.4, 64: 1},  # an H100's: 989, 495 and 67 teraflops, against 67
    copy_cost=90,
    start_cost=2e7,
    fourier_passes=3,
    lattice_passes=2,
    max_gathered_entries=0,
    plain_implementation="xla",
    max_fused_operations=84,
    transform_costs=TransformCosts(
        passes=32, spectral_passes=48, parity_passes=16, start=1e8, max_product_rate=1
    ),
    xla_options=ONE_GRAPH | REPEATABLE_KERNELS,
    has_two_generators=False,
    overlaps_kernels=True,
    fuses_reshapes_badly=False,
    wants_features_last=False,
    miscompiles_joins=False,
    aborts_on_bfloat16_slices=False,
)

TPU = replace(
    GPU,
    runs_pallas=False,
    has_fused_attention=False,
    has_float64=False,
    shallow_tile_bytes=None,
    product_rates={16: 6, 32: 6, 64: 1 / 2},  # full precision takes six passes in bfloat16
    copy_cost=800,
    start_cost=1e7,
    max_fused_operations=0,  # it fuses the activation into its matrix products
    transform_costs=None,
    xla_options={},
    overlaps_kernels=False,
)

PROFILES = {"cpu": CPU, "gpu": GPU, "tpu": TPU}


def profile() -> Profile:
    """That of the device that the code being traced will run on."""
    return profile_of(platform())


def profile_of(platform: str) -> Profile:
    """An unknown kind of device gets a TPU's."""
    return PROFILES.get(platform, TPU)
