"""What each declared generator does to the columns, before one-hot coding."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from gequiv.config.symmetry import ActionConfig, GeneratorConfig, SymmetryConfig
from gequiv.datasets.columns.labels import to_label
from gequiv.datasets.io.table import Names, listed
from gequiv.errors import InputError
from gequiv.groups import Rep, named, named_action
from gequiv.groups.generators import Generators, check_permutation
from gequiv.groups.group import require_real


@dataclass(frozen=True, eq=False)
class Move:
    """One generator, on the inputs followed by the targets."""

    matrix: sparse.csr_array
    relabel: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a column, the new value of each category that changes, after the matrix has acted."""
    factor: int = 0
    """The factor of a named direct product that it belongs to."""


class _ColumnIndex:
    """The inputs, then the targets, by position."""

    def __init__(self, inputs: Sequence[str], targets: Sequence[str], classify: bool) -> None:
        self.all = [*inputs, *targets]
        self.split = len(inputs)
        self.classify = classify
        self._names = Names(self.all)
        self._position = {name: position for position, name in enumerate(self.all)}

    def find(self, name: str, where: str) -> list[int]:
        if not (columns := self._names.find(name)):
            raise InputError(
                f"{where} names {name!r}, which is neither an input column nor a target. "
                + self._names.suggest(name)
            )
        return [self._position[column] for column in columns]

    def find_all(self, names: Sequence[str], where: str) -> list[int]:
        positions = [position for name in names for position in self.find(name, where)]
        _refuse_repeats([self.all[position] for position in positions], where)
        return positions

    def class_column(self, where: str) -> str:
        if not self.classify:
            raise InputError(f'{where} moves class labels. Set data.task = "classification".')
        return self.all[-1]

    def require_one_side(self, positions: Sequence[int], where: str) -> None:
        if min(positions) < self.split <= max(positions):
            raise InputError(
                f"{where} mixes the input {self.all[min(positions)]!r} with the target "
                f"{self.all[max(positions)]!r}. Move inputs and targets separately."
            )


def declared_moves(
    symmetry: SymmetryConfig, inputs: Sequence[str], targets: Sequence[str], classify: bool
) -> list[Move]:
    """One move for each generator; the identity alone if no symmetry is declared."""
    columns = _ColumnIndex(inputs, targets, classify)
    if symmetry.generators:
        return [
            _generator(generator, columns, f"symmetry.generators[{number}]")
            for number, generator in enumerate(symmetry.generators)
        ]
    if symmetry.rep is not None:
        return _rep_moves(symmetry.rep, symmetry.output_rep, columns)
    if symmetry.group is None:
        return [Move(sparse.eye_array(len(columns.all), format="csr"))]
    if symmetry.actions:
        return _actions(symmetry.group, symmetry.actions, columns)
    named(symmetry.group)
    try:
        action = named_action(symmetry.group, len(inputs))
    except InputError as error:
        raise InputError(f"{error} Or name its columns in [[symmetry.actions]].") from None
    rest = sparse.eye_array(len(targets))
    return [Move(sparse.block_diag([m, rest], format="csr")) for m in action.generators.matrices]


def _rep_moves(rep: str, output_rep: str | None, columns: _ColumnIndex) -> list[Move]:
    if output_rep is not None and columns.classify:
        raise InputError(
            "A Rep on the outputs is for regression. Move labels with classes, in "
            "[[symmetry.generators]]."
        )
    rep_in, targets = Rep.from_json(rep), len(columns.all) - columns.split
    rep_out = rep_in.group.trivial(targets) if output_rep is None else Rep.from_json(output_rep)
    require_real(rep_in, rep_out)
    for side, size, noun in ((rep_in, columns.split, "input"), (rep_out, targets, "target")):
        if side.dim != size:
            raise InputError(
                f"{side!r} does not fit {size} {noun} column(s). Give a Rep with a feature for "
                "each, counted before one-hot coding."
            )
    return list(map(Move, Generators.direct_sum([rep_in.generators, rep_out.generators]).matrices))


def _refuse_repeats(names: Sequence[str], where: str) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} names {listed(twice)} more than once. Use each only once.")


def _value_map(cycles: Sequence[Sequence[object]], where: str) -> dict[str, str]:
    pairs: list[tuple[str, str]] = []
    for cycle in cycles:
        labels = list(map(to_label, cycle))
        pairs += zip(labels, labels[1:] + labels[:1], strict=True)
    _refuse_repeats([label for label, _ in pairs], where)
    return dict(pairs)


def _generator(config: GeneratorConfig, columns: _ColumnIndex, where: str) -> Move:
    size = len(columns.all)
    perm, sign = np.arange(size), np.ones(size)
    columns.find_all([name for cycle in config.cycles or () for name in cycle], f"{where}.cycles")
    for cycle in config.cycles or ():
        members = [columns.find(name, where) for name in cycle]
        if len({len(member) for member in members}) > 1:
            raise InputError(f"{where}.cycles: the arrays {listed(cycle)} must be equally wide.")
        columns.require_one_side(np.ravel(members).tolist(), f"{where}.cycles")
        perm[members] = np.roll(members, 1, axis=0)
    sign[columns.find_all(config.negate or (), f"{where}.negate")] = -1
    sides = [
        _side(config, prefix, perm[part] - part.start, sign[part], where)
        for prefix, part in (("", slice(0, columns.split)), ("output_", slice(columns.split, size)))
    ]
    relabel = {}
    moved = [name for entry in config.values or () for name in entry.columns]
    columns.find_all(moved, f"{where}.values")
    for entry in config.values or ():
        for position in columns.find_all(entry.columns, where):
            if position >= columns.split:
                raise InputError(f"{where}.values names a target. Move its labels with classes.")
            relabel[columns.all[position]] = _value_map(entry.cycles, f"{where}.values")
    if columns.classify and (keys := config.given("output_perm", "output_sign", "output_matrix")):
        raise InputError(
            f'{where}.{keys[0]} is for regression. Move labels with classes = [["a", "b"]].'
        )
    if config.classes:
        relabel[columns.class_column(f"{where}.classes")] = _value_map(config.classes, where)
    return Move(sparse.block_diag(sides, format="csr"), relabel)


def _side(
    config: GeneratorConfig, prefix: str, perm: np.ndarray, sign: np.ndarray, where: str
) -> sparse.csr_array:
    """The inputs' or the targets' matrix, from what names have set and the keys by position."""
    size = len(perm)
    noun = "target" if prefix else "input"
    given = {key: getattr(config, prefix + key) for key in ("perm", "sign", "matrix")}
    given = {key: value for key, value in given.items() if value is not None}
    for key, value in given.items():
        shape = [len(value), *(map(len, value) if key == "matrix" else ())]
        if wrong := [length for length in shape if length != size]:
            raise InputError(
                f"{where}.{prefix}{key} has size {wrong[0]}, but there are {size} {noun} "
                f"column(s). Give one {'row and column' if key == 'matrix' else 'entry'} for each, "
                "counted before one-hot coding."
            )
        twin = "negate" if key == "sign" else "cycles"
        if (sign < 0).any() if key == "sign" else (perm != np.arange(size)).any():
            raise InputError(
                f"{where} changes the {noun}s by both {twin} and {prefix}{key}. Use one of them."
            )
    if "perm" in given:
        perm = np.array(given["perm"])
        check_permutation(perm, f"{where}.{prefix}perm")
    if "sign" in given:
        sign = np.array(given["sign"])
        if (np.abs(sign) != 1).any():
            raise InputError(f"{where}.{prefix}sign must hold 1 or -1. For others, give a matrix.")
    if "matrix" not in given:
        return sparse.csr_array((sign, perm, np.arange(size + 1)), shape=(size, size))
    return sparse.csr_array(sign[:, None] * np.array(given["matrix"]))


def _actions(group: str, actions: Sequence[ActionConfig], columns: _ColumnIndex) -> list[Move]:
    named(group)
    factors = re.split(r"\s*x\s*(?=[a-z])", group.strip(), flags=re.IGNORECASE)
    for number, action in enumerate(actions):
        if (action.factor is None and len(factors) > 1) or (action.factor or 0) >= len(factors):
            choices = ", ".join(f"{index} for {name}" for index, name in enumerate(factors))
            raise InputError(f"symmetry.actions[{number}] needs a factor: {choices}.")
    moves = []
    for factor, name in enumerate(factors):
        of_factor = {number: a for number, a in enumerate(actions) if (a.factor or 0) == factor}
        moves += _factor_moves(name, factor, of_factor, columns)
    return moves


def _factor_moves(
    name: str, factor: int, actions: dict[int, ActionConfig], columns: _ColumnIndex
) -> list[Move]:
    count = named(name).num_generators
    matrices = [sparse.eye_array(len(columns.all), format="csr") for _ in range(count)]
    relabels: list[dict[str, dict[str, str]]] = [{} for _ in range(count)]
    used: list[str] = []
    for number, action in actions.items():
        where = f"symmetry.actions[{number}]"
        positions = columns.find_all(action.columns or [columns.class_column(where)], where)
        used += [columns.all[position] for position in positions]
        labels = list(map(to_label, action.values or action.classes or ()))
        _refuse_repeats(labels, where)
        columns.require_one_side(positions, where)
        try:
            rep = named_action(name, len(labels or positions))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if labels and not rep.is_permutation:
            raise InputError(f"{where}: {name} does not permute {len(labels)} categories.")
        if action.values and positions[0] >= columns.split:
            raise InputError(f"{where}.values names a target. Move its labels with classes.")
        place = sparse.eye_array(len(columns.all), format="csr")[positions]
        for letter, image in enumerate(rep.generators.matrices):
            if labels:
                change = {labels[old]: labels[new] for new, old in enumerate(image.indices)}
                relabels[letter] |= {columns.all[position]: change for position in positions}
            else:
                matrices[letter] = matrices[letter] - place.T @ place + place.T @ image @ place
    _refuse_repeats(used, f"symmetry.actions for {name}")
    if not set(used) & set(columns.all[: columns.split]):
        raise InputError(f"{name} acts on no input. Add a [[symmetry.actions]] table for it.")
    return [Move(sparse.csr_array(m), r, factor) for m, r in zip(matrices, relabels, strict=True)]
