import gzip
import sys

import numpy as np
import pytest

from gequiv.datasets.io.elements import symbol
from gequiv.datasets.io.reading import read_table
from gequiv.datasets.io.table import Request, XyzNames
from gequiv.errors import InputError
from tests import molecules

ELEMENTS, ARRAYS = molecules.WATER[0], molecules.sample(rows=4)
PLAIN = molecules.xyz(ELEMENTS, ARRAYS)
EXTENDED = molecules.xyz(ELEMENTS, ARRAYS, molecules.EXTENDED)


def edited(text, line, change):
    lines = text.split("\n")
    return "\n".join([*lines[: line - 1], *change(lines[line - 1]), *lines[line:]])


@pytest.fixture
def read(tmp_path):
    def read(content, name="water.xyz"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Request(xyz=XyzNames()))

    return read


def assert_is_the_sample(table):
    for name, key in [("positions", "R"), ("energy", "E"), ("forces", "F")]:
        np.testing.assert_allclose(table.arrays[name], ARRAYS[key], atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n3\n", "\n\n   3\n") + "\n\n",
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace("\nO ", "\n8 ", 1).replace("\nH ", "\nh1 ", 3),
        edited(PLAIN, 3, lambda line: [line + "D+00"]),
        *(molecules.xyz(ELEMENTS, ARRAYS, form) for form in ("{} Hartree", "i = 1, E = {}, t = 2")),
        molecules.xyz(ELEMENTS, ARRAYS, "energy: {} gnorm: 0.1 xtb: 6.4.1"),
        *(molecules.xyz(ELEMENTS, ARRAYS, form) for form in ("{} cm-1", "from ORCA-job w E {}")),
        molecules.xyz(ELEMENTS, ARRAYS, "Frame 3: E = {}"),
    ],
    ids=range(13),
)
def test_a_plain_file_as_programs_write_it_needs_no_ase(content, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "ase.io", None)
    assert_is_the_sample(read(content))


def test_the_forces_are_the_last_three_columns(read):
    charges = np.full((4, 3, 1), 0.25)
    wider = ARRAYS | {"F": np.concatenate([charges, ARRAYS["F"]], axis=2)}
    assert_is_the_sample(table := read(molecules.xyz(ELEMENTS, wider)))
    assert table.remarks == ["skipped 1 column(s) after the positions."]


def test_a_packed_file(read):
    assert_is_the_sample(read(gzip.compress(PLAIN.encode()), "water.XYZ.gz"))


def test_an_extended_file_keeps_its_own_names(read):
    pytest.importorskip("ase")
    assert_is_the_sample(read(EXTENDED, "water.extxyz"))
    renamed = read(EXTENDED.replace("forces", "REF_forces").replace("energy", "w=2 REF_energy"))
    assert {*renamed.arrays} == {"positions", "REF_forces", "REF_energy", "w", "elements"}


def test_a_box_is_ignored_only_if_the_molecule_is_alone_in_it(read):
    pytest.importorskip("ase")

    def boxed(side):
        return EXTENDED.replace('pbc="F F F"', f'Lattice="{side} 0 0 0 {side} 0 0 0 {side}"')

    assert "periodic box is ignored" in read(boxed(20)).notes[0]
    with pytest.raises(InputError, match="frame 1.*more than half of a periodic box"):
        read(boxed(2))
    with pytest.raises(InputError, match="does not name the atoms' columns"):
        read(boxed(20).replace("Properties", "note"))


def test_an_extended_file_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "ase.io", None)
    with pytest.raises(InputError, match=r'pip install "gequiv\[ase\]"'):
        read(EXTENDED)


@pytest.mark.parametrize("text", [PLAIN, EXTENDED], ids=["plain", "extended"])
def test_a_file_cut_anywhere_in_its_last_frame_is_refused(text, read):
    for end in range(text.rindex("\n3\n") + 2, len(text) - 1):
        with pytest.raises(InputError, match=r"line 16 \(frame 4\): the last frame is truncated"):
            read(text[:end])


@pytest.mark.parametrize("text", [PLAIN, EXTENDED], ids=["plain", "extended"])
@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (6, lambda _: ["4"], "line 6: frame 2 has 4 atoms, and the first has 3"),
        (8, lambda line: ["H" + line[1:]], r"frame 2\): the atoms are H H H.* same order"),
        (9, lambda _: [], "line 11: a frame begins with its number of atoms"),
        (1, lambda line: ["water", line], "line 1: .*'water'. Remove"),
        (9, lambda line: [line.replace(".", ",")], r"frame 2\): .*(not a number|cannot read)"),
        (9, lambda line: [line[:40]], r"frame 2\)(: ASE cannot| has 4 column)"),
    ],
)
def test_a_bad_frame_is_named(text, line, change, message, read):
    if text is EXTENDED:
        pytest.importorskip("ase")
    with pytest.raises(InputError, match=message):
        read(edited(text, line, change))


@pytest.mark.parametrize(
    "comment", ["-3.8 0.3", "-3.8 delta-E = 0.25", "kinetic energy = 0.25 Epot = -3.8", "E=1 E=2"]
)
def test_a_comment_that_is_in_doubt_gives_no_energy(comment, read):
    table = read(edited(PLAIN, 7, lambda _: [comment]))
    with pytest.raises(InputError, match=r"line 7 \(frame 2\).* gives no one energy"):
        table.select(["energy"], "targets")


def commented(comments):
    frames = [f"2\n{comment}\nH 0 0 0\nH 0 0 0.{7 + n}\n" for n, comment in enumerate(comments)]
    return "".join(frames)


@pytest.mark.parametrize("comments", ["0,1,2", "500,0,100", "0.5 ps,1.0 ps,1.5 ps"])
def test_frame_numbers_and_times_are_no_energies(comments, read):
    with pytest.raises(InputError, match="frame numbers or times.*energy="):
        read(commented(comments.split(","))).select(["energy"], "targets")


@pytest.mark.parametrize("form", ["energy={}", "{} cm-1", "-{}"])
def test_whole_energies_are_read_if_they_cannot_be_counts(form, read):
    table = read(commented(map(form.format, [10, 20, 30])))
    assert abs(table.arrays["energy"]).tolist() == [10, 20, 30]


def test_an_extended_file_may_have_isotopes_and_numbered_atoms(read):
    pytest.importorskip("ase")
    table = read(EXTENDED.replace("\nH ", "\nD ", 1).replace("\nH ", "\nH1 "))
    assert_is_the_sample(table)
    assert list(map(symbol, table.arrays["elements"])) == ELEMENTS


def test_marked_lone_atoms_are_skipped_wherever_they_are(read):
    pytest.importorskip("ase")
    lone = "1\nconfig_type=IsolatedAtom energy=-13.6\nH 0 0 0\n"
    text = lone + EXTENDED.replace("\n3\n", f"\n{lone}3\n", 1) + lone
    assert_is_the_sample(table := read(text))
    assert table.remarks == ["skipped 3 frame(s) of an isolated atom, from line 1."]
    with pytest.raises(InputError, match=r"line 12 \(frame 4\): the atoms are H H H"):
        read(edited(text, 14, lambda line: ["H" + line[1:]]))
    with pytest.raises(InputError, match="mark them with config_type=IsolatedAtom"):
        read(text.replace("IsolatedAtom", "other"))
