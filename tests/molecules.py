"""Made-up molecules with a many-body energy, and their files. Nothing here uses gequiv."""

import numpy as np

BOHR = 0.529177210544
SIZES = {"H": 0.35, "C": 0.75, "N": 0.7, "O": 0.65, "F": 0.6, "S": 1.0, "Cl": 1.0}

WATER = ["O", "H", "H"], [[0, 0, 0], [0.37, 1, 0], [-0.37, 1, 0]]  # near this energy's minimum
AMMONIA = ["N", "H", "H", "H"], [[0, 0, 0.4], [0.95, 0, 0], [-0.5, 0.85, 0], [-0.5, -0.85, 0]]
ETHANOL = (
    ["C", "C", "O", *"HHHHHH"],
    [
        [0, 0.56, 0],
        [1.17, -0.4, 0],
        [-1.2, -0.22, 0],
        [0.04, 1.2, 0.89],
        [0.04, 1.2, -0.89],
        [2.12, 0.14, 0],
        [1.13, -1.04, 0.89],
        [1.13, -1.04, -0.89],
        [-1.95, 0.38, 0],
    ],
)


def energy(elements, positions):
    """(...,) for (..., atoms, 3), which may be complex: a repulsion and an embedding term."""
    sizes = [SIZES[element] for element in elements]
    total = 0
    for i, size in enumerate(sizes):
        density = 0
        for j, other in enumerate(sizes):
            if j != i:
                gap = positions[..., i, :] - positions[..., j, :]
                stretch = np.sqrt((gap * gap).sum(axis=-1)) / (size + other) - 1
                total = total + 0.5 * np.exp(-4 * stretch)
                density = density + np.exp(-3 * stretch)
        total = total - 1.6 * np.sqrt(density)
    return total


def forces(elements, positions):
    """By the complex step, which is exact to rounding."""
    pulls = np.empty(positions.shape)
    for atom, axis in np.ndindex(len(elements), 3):
        moved = positions.astype(complex)
        moved[..., atom, axis] += 1e-30j
        pulls[..., atom, axis] = -energy(elements, moved).imag / 1e-30
    return pulls


def sample(molecule=WATER, rows=80, seed=0, spread=0.05):
    """Arrays R, E and F of shaken, turned and shifted copies."""
    elements, rest = molecule
    rng = np.random.default_rng(seed)
    turns = np.linalg.qr(rng.normal(size=(rows, 3, 3)))[0]
    shaken = np.array(rest) + spread * rng.normal(size=(rows, len(elements), 3))
    positions = shaken @ turns + rng.normal(size=(rows, 1, 3))
    return {"R": positions, "E": energy(elements, positions), "F": forces(elements, positions)}


def nine_atoms():
    """The arrays of the manual's figure for a larger molecule."""
    elements = ["C", "N", "O", "H", "H", "H", "H", "F", "Cl"]
    arrays = sample((elements, np.array(ETHANOL[1]) * 1.1), 1400)
    return arrays | {"E": arrays["E"] - 1e6, "Z": elements}


def cluster(atoms, rows):
    """Arrays R, E and F of a shaken grid of atoms that repel each other in pairs."""
    grid = 1.4 * np.array(list(np.ndindex(7, 4, 4))[:atoms])
    positions = grid + 0.05 * np.random.default_rng(0).normal(size=(rows, atoms, 3))
    gaps = positions[:, :, None] - positions[:, None]
    lengths = np.linalg.norm(gaps, axis=3) + 1e9 * np.eye(atoms)
    terms = np.exp(-lengths)
    pushes = (terms / lengths)[..., None] * gaps
    return {"R": positions, "E": terms.sum(axis=(1, 2)) / 2, "F": pushes.sum(axis=2)}


def xyz(elements, arrays, comment="{}", vectors="F"):
    """Text in which every number has 10 decimal places."""
    lines = []
    for row, positions in enumerate(arrays["R"]):
        lines += [str(len(elements)), comment.format(f"{arrays['E'][row]:.10f}")]
        numbers = np.hstack([positions, arrays[vectors][row]]) if vectors else positions
        for element, cells in zip(elements, numbers, strict=True):
            lines.append(" ".join([element, *(f"{number:15.10f}" for number in cells)]))
    return "\n".join(lines) + "\n"


EXTENDED = 'Properties=species:S:1:pos:R:3:forces:R:3 energy={} pbc="F F F"'


def config(elements=WATER[0], data=(), molecule=(), **tables):
    """For the arrays of `sample`: a small, short run."""
    return {
        "data": {"targets": ["E"], **dict(data)},
        "molecule": {"positions": "R", "forces": "F", "elements": elements, **dict(molecule)},
        "model": {"width": 6},
        "train": {"steps": 60, "check_symmetry": False},
    } | tables
