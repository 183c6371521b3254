"""A representation as JSON. The keys are a stored format."""

import json

import numpy as np
from scipy import sparse

from gequiv.errors import InputError, whole_number
from gequiv.groups.declaring.parsing import parse_permutations
from gequiv.groups.generators import Generators, fingerprint
from gequiv.groups.limits import require_size

FORMAT = "gequiv.Rep"
VERSION = 1


def dumps(name: str | None, group: Generators, images: Generators) -> str:
    return json.dumps(
        {
            "format": FORMAT,
            "version": VERSION,
            "fingerprint": fingerprint(group, images),
            "name": name,
            "group": _written(group),
            "images": _written(images),
        }
    )


def loads(text: str | bytes) -> tuple[str | None, Generators, Generators]:
    """What `dumps` was given. The fingerprint vouches for it, so no group has to be listed."""
    try:
        content = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if content["format"] != FORMAT or content.get("version", VERSION) != VERSION:
            raise ValueError(f"it is not version {VERSION} of {FORMAT}. If newer, upgrade gequiv")
        group, images = _read(content["group"]), _read(content["images"])
        if fingerprint(group, images) != content["fingerprint"]:
            raise ValueError("its generators do not match its fingerprint, so it has been changed")
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"This is no representation ({cause}). Give the JSON text that rep.to_json() wrote, "
            "unchanged; for a file, pass path.read_text()."
        ) from None
    name = content.get("name")
    return name if isinstance(name, str) else None, group, images


def _written(generators: Generators) -> dict[str, object]:
    if generators.is_signed_permutation:
        signs = {"signs": generators.signs.astype(int).tolist()} if generators.flips.any() else {}
        return {"permutations": generators.perms.tolist(), **signs}
    matrices = [
        {"rows": m.row.tolist(), "columns": m.col.tolist(), "values": m.data.real.tolist()}
        | ({"imaginary": m.data.imag.tolist()} if np.iscomplexobj(m) else {})
        for m in map(sparse.coo_array, generators.matrices)
    ]
    return {"dim": generators.dim, "matrices": matrices}


def _read(content: dict) -> Generators:
    if "matrices" not in content:
        return parse_permutations(content["permutations"], content.get("signs"))
    dim, matrices = whole_number("dim", content["dim"]), content["matrices"]
    require_size(dim, dim * whole_number("The number of matrices", len(matrices)))
    entries = [(_values(m), (m["rows"], m["columns"])) for m in matrices]
    return Generators(sparse.coo_array(entry, shape=(dim, dim)) for entry in entries)


def _values(matrix: dict) -> np.ndarray:
    real = np.array(matrix["values"], float)
    return real + 1j * np.array(matrix["imaginary"], float) if "imaginary" in matrix else real
