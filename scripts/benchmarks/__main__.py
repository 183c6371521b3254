"""Time gequiv beside the textbook forms and NetKet, on the default JAX device.

For an accelerator, set GEQUIV_EXTRA to cuda13, cuda12 or tpu.
"""

import argparse
import importlib
import os

import jax

from benchmarks.timing import matmul_rate, memory_rate

SUITES = {
    "averaged": "loss and gradient of the group-averaged net",
    "linear": "one regular-to-regular linear layer",
    "build": "building a layer",
    "memory": "a batch whose hidden matrix would take 8 GB",
    "sets": "nets on sets, pairs and matrices, beside pooling by hand",
    "lattices": "nets on square lattices, beside NetKet's GCNN",
    "stream": "a fit from a mapped file of 4 GB, which it writes to the temporary folder",
    "minimiser": "how close each solver gets to the least penalised risk (minutes)",
    "defaults": "real tables with no tuning, beside scikit-learn; needs GEQUIV_DATA (30 min)",
    "sweep": "a cold sweep of 120 runs, or of 1,200 on an accelerator (minutes)",
    "policy": "a robot's narrow LEN, beside a plain MLP",
    "fit": "`fit` of a robot's LEN, beside one's own loop",
    "study": "one sweep of groups and noises, beside a sweep for each (minutes)",
    "uploads": "`fit` with checkpoints on a disk and in a slow store, beside none (minutes)",
    "resume": "sweeps that are killed and resumed, beside unbroken ones (minutes)",
    "determinism": "a step of training, with a GPU's repeatable kernels and with XLA's own choice",
    "scale": "sweeps of 500 and 5,000 runs (minutes)",
    "board": "loss and gradient of a 3x3 convolution on a 19x19 board, at a batch of 64",
    "escnn": "a D4 network on images, beside escnn's, if that is installed",
    "transformer": "a D4 transformer's training step and inference, beside Flax's (minutes)",
    "survey": "every feature through each interface, beside hand-written code (minutes)",
    "choice_averaged": 'the averaged net\'s implementation under "auto", beside its best (minutes)',
    "choice_linear": "the same for a linear layer (minutes)",
}
MODULES = {"escnn": "steerable"}
"""Suites whose modules have other names, so that they hide no package."""


def main() -> None:
    described = "; ".join(f"{name}: {text}" for name, text in SUITES.items())
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"default: the first four. {described}")
    parser.add_argument("--batch", type=int, help="default: 1,024 on a CPU, otherwise 65,536")
    parser.add_argument("--repeats", type=int, default=21, help="timings of each side")
    parser.add_argument("--seed", type=int, help="of the survey's sizes; default: a fresh one")
    parser.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="keep the rows of survey or defaults whose name holds TEXT; may be repeated",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()!r}; choose from {', '.join(SUITES)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # some suites start processes
    jax.config.update("jax_default_matmul_precision", "highest")  # equal on all sides
    options.batch = options.batch or (1024 if jax.default_backend() == "cpu" else 65_536)
    options.rate = matmul_rate()
    print(
        f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores; "
        f"float32 matrix products run at {options.rate / 1e9:,.0f} GFLOP/s, "
        f"and a pass over memory at {memory_rate() / 1e9:,.0f} GB/s"
    )
    for name in options.suites or list(SUITES)[:4]:
        print(f"\n## {name}: {SUITES[name]}\n", flush=True)
        importlib.import_module(f"benchmarks.{MODULES.get(name, name)}").run(options)


main()
