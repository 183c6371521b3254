"""The 4x4 Heisenberg model in NetKet: its ground state beside GCNN, and a state with a momentum.

It needs the extra `netket`. docs/tutorials/lattice.md explains it, and docs/results.md has its
figures.
"""

import argparse
import time

import jax
import netket as nk
import numpy as np
import optax
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from gequiv.interop.netket import wavefunction

FEATURES, SAMPLES = (4, 4), 512
MOMENTUM = (np.pi / 2, 0.0)


class Search:
    """Variational Monte Carlo with stochastic reconfiguration, for one model."""

    def __init__(self, hamiltonian: object, graph: object, model: object, seed: int) -> None:
        sampler = nk.sampler.MetropolisExchange(
            hamiltonian.hilbert, graph=graph, d_max=2, n_chains=128
        )
        self.state = nk.vqs.MCState(
            sampler,
            model,
            n_samples=SAMPLES,
            n_discard_per_chain=0,
            chunk_size=SAMPLES,
            seed=seed,
            sampler_seed=seed,
        )
        self.driver = nk.driver.VMC_SR(
            hamiltonian, optax.sgd(0.01), variational_state=self.state, diag_shift=1e-3
        )
        self.seconds: list[float] = []

    def step(self) -> None:
        began = time.perf_counter()
        self.driver.run(1, out=None, show_progress=False)
        jax.block_until_ready(self.state.parameters)
        self.seconds.append(time.perf_counter() - began)

    def energy(self, matrix: sparse.csr_array) -> float:
        """Summed over all configurations, so it has no sampling error."""
        amplitudes = np.asarray(self.state.to_array())
        return np.vdot(amplitudes, matrix @ amplitudes).real


def exact_energy(matrix: sparse.csr_array, projector: sparse.csr_array) -> float:
    """The lowest in a sector. All that lies outside it gets 0, and the lowest is negative."""
    inside = LinearOperator(matrix.shape, lambda v: matrix @ (projector @ v), dtype=complex)
    start = np.random.default_rng(0).normal(size=inside.shape[0])
    (energy,), _ = eigsh(inside, k=1, which="SA", v0=start)
    return energy


def projector(hilbert: nk.hilbert.Spin, group: object, character: np.ndarray) -> sparse.csr_array:
    """The mean of `conj(character(g)) U_g`, where `U_g |x> = |g x>`."""
    states = np.asarray(hilbert.all_states())
    identity = sparse.eye_array(hilbert.n_states).tocsc()
    moves = (identity[:, np.asarray(hilbert.states_to_numbers(g @ states))] for g in group)
    return sum(map(lambda value, move: np.conj(value) * move, character, moves)) / len(group)


def compare(
    title: str, searches: dict[str, Search], steps: int, matrix: object, exact: float
) -> None:
    """The models take turns, so that a busy moment slows them all."""
    for _ in range(steps):
        for search in searches.values():
            search.step()
    print(f"\n{title}: the exact energy is {exact:.5f}.\n")
    print("| model | parameters | energy | relative error | seconds a step |")
    print("|---" * 5 + "|")
    for name, search in searches.items():
        energy = search.energy(matrix)
        seconds = np.median(search.seconds[1:])
        cells = f"{energy:.5f}", f"{1 - energy / exact:.1e}", f"{seconds:.3f}"
        print(f"| {name}", search.state.n_parameters, *cells, sep=" | ", end=" |\n", flush=True)
        if energy < exact - 1e-6:
            raise SystemExit(f"{name} lies below the exact energy, so it is in another sector.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few steps on a ring of 8 sites")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    graph = nk.graph.Chain(8) if options.quick else nk.graph.Square(4)
    steps = 3 if options.quick else 60
    hilbert = nk.hilbert.Spin(0.5, graph.n_nodes, total_sz=0)
    hamiltonian = nk.operator.Heisenberg(hilbert, graph, sign_rule=True)
    matrix = hamiltonian.to_sparse()

    ground = nk.exact.lanczos_ed(hamiltonian)[0]
    for dtype in () if options.quick else (float, complex):
        models = {"gequiv": wavefunction(graph, features=FEATURES, param_dtype=dtype)}
        for mode in ("fft", "irreps"):
            models[f"GCNN, {mode}"] = nk.models.GCNN(
                graph,
                layers=len(FEATURES),
                features=FEATURES,
                mode=mode,
                param_dtype=dtype,
                complex_output=dtype is complex,
            )
        searches = {
            name: Search(hamiltonian, graph, model, options.seed) for name, model in models.items()
        }
        compare(f"The ground state, with {dtype.__name__} weights", searches, steps, matrix, ground)

    shifts = graph.translation_group()
    character = shifts.momentum_irrep(*MOMENTUM[: graph.ndim])
    model = wavefunction(shifts, character, features=(12, 8))
    search = Search(hamiltonian, graph, model, options.seed)
    exact = exact_energy(matrix, projector(hilbert, shifts, character))
    compare("The lowest state of momentum (pi/2, 0)", {"gequiv": search}, 3 * steps, matrix, exact)


if __name__ == "__main__":
    main()
