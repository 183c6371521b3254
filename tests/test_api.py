"""The public surface. fixtures/api-VERSION.txt is what a release offered, and never changes."""

import ast
import inspect
import re
import tomllib

import gequiv as gq
from tests import surface
from tests.surface import REFERENCE, ROOT, SECTIONS

RESULTS = {"Event", "FitResult", "Verdict", "ActivationConstants", "BarronNorm", "Bound", "Delta"}
RESULTS |= {
    "DeltaSupremum",
    "Guarantee",
    "Rademacher",
    "GENFit",
    "LENFit",
    "NetClass",
    "NormalForm",
    "FoundSymmetry",
    "NearSymmetry",
}
"""The manual gives their attributes, and never builds one."""
HOOKS = {"set_view", "initialize_carry", "num_feature_axes", "implemented_properties", "calculate"}
"""Flax and ASE call these, and users do not."""


def parsed(line):
    """A name, with its positional parameters in order and all parameters' defaults."""
    name, _, rest = line.partition("(")
    arguments = ast.parse(f"def f({rest or ')'}: pass").body[0].args
    positional = [argument.arg for argument in arguments.args]
    defaults = dict.fromkeys(positional)
    defaults |= zip(reversed(positional), reversed(arguments.defaults), strict=False)
    defaults |= zip((a.arg for a in arguments.kwonlyargs), arguments.kw_defaults, strict=True)
    spelt = {key: value and ast.unparse(value) for key, value in defaults.items()}
    starred = {f"*{a.arg}": "()" for a in (arguments.vararg, arguments.kwarg) if a}
    return name, (positional, spelt | starred)


def test_every_documented_call_of_the_release_still_fits():
    now = dict(map(parsed, surface.surface()))
    released = (ROOT / f"tests/fixtures/api-{gq.__version__}.txt").read_text().splitlines()
    for name, (positional, defaults) in map(parsed, released):
        if (last := name.rpartition(".")[2]) in HOOKS:
            continue
        new_positional, new_defaults = now[name]
        if last in RESULTS:
            assert {key for key in defaults if key[0] != "_"} <= new_defaults.keys(), name
            continue
        assert new_positional[: len(positional)] == positional, name
        assert defaults.keys() <= new_defaults.keys(), name
        for key, default in new_defaults.items():
            if key not in defaults:
                assert default is not None, f"{name} has a new required argument, {key}"
            elif defaults[key] is not None:
                assert default == defaults[key], f"{name} has another default for {key}"


def test_every_public_name_is_in_the_reference():
    listed = set(re.findall(r"\w+", " ".join(re.findall("`.*?`", REFERENCE))))
    assert [name for name, _ in surface.public() if name.rpartition(".")[2] not in listed] == []


def unexplained(name, value, text):
    """The arguments that have no entry, such as "x, y: The rows.", in a docstring."""
    entries = " ".join(re.findall(r"^ +([*\w, ]+):\s", text, re.M))
    arguments = {key.strip("*") for key in parsed(surface.described(name, value))[1][1]}
    missing = arguments - set(re.findall(r"\w+", entries)) - {"name"}
    return [f"{name}({key})" for key in sorted(missing) if key[0] != "_"]


def test_every_public_name_has_an_example_and_explains_its_arguments():
    lacking = []
    for name, value in surface.public():
        if inspect.ismodule(value):
            continue
        text, _, example = value.__doc__.partition("Example:")
        if (front := name.split(".")[1]) in ("linen", "pure"):
            assert f"gequiv.nn.{value.__name__}" in text, f"{front} takes nn's arguments"
            text += getattr(gq.nn, value.__name__).__doc__
        lacking += unexplained(name, value, text)
        if ">>>" not in example:
            lacking.append(f"{name}'s example")
        members = surface.members(value)
        lacking += [f"{name}.{key}" for key in members if not inspect.getdoc(getattr(value, key))]
    assert lacking == []


def test_the_version_is_the_same_everywhere():
    version = gq.__version__
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_the_manual_names_every_config_key():
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("data.md", "training.md", "molecules.md")
    )
    for section in SECTIONS:
        assert [key for key in section.model_fields if not re.search(rf"\b{key}\b", manual)] == []
