"""The chemical elements' symbols, however a file or a config spells them."""

import re

SYMBOLS = (  # noqa: SIM905
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb "
    "Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm "
    "Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"
).split()
_KNOWN = {element.lower(): element for element in SYMBOLS} | {"d": "H", "t": "H"}


def symbol(label: object) -> str:
    """The element that a label names. One that names none is a kind of atom of its own.

    >>> [symbol(label) for label in (6, 8.0, "17", "CL", "H2", "D", "bead")]
    ['C', 'O', 'Cl', 'Cl', 'H', 'H', 'bead']
    """
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    text = str(label).strip()
    if (number := re.fullmatch(r"(\d{1,3})(\.0*)?", text)) and 1 <= int(number[1]) <= len(SYMBOLS):
        return SYMBOLS[int(number[1]) - 1]
    return _KNOWN.get(text.lower().rstrip("0123456789"), text)
