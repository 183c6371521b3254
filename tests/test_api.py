"""The public surface. fixtures/api.txt is what commit d6f8bc3 released, and never changes."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import typer
from flax import nnx

import gequiv as gq
from gequiv.cli.commands import app
from gequiv.config import data, molecule, symmetry, tables

ROOT = Path(__file__).parents[1]
MODULES = [gq, gq.groups, gq.nn, gq.linen, gq.pure, gq.data, gq.theory, gq.report]
SECTIONS = [tables.Config, tables.ModelConfig, tables.OrbitConfig, tables.TrainConfig]
SECTIONS += [data.DataConfig, symmetry.SymmetryConfig, symmetry.GeneratorConfig]
SECTIONS += [symmetry.ActionConfig, symmetry.ValueCycles, molecule.MoleculeConfig]
FLAX = ("self", "parent")
BUILT_BY_THE_PACKAGE = (gq.Group, gq.Rep, gq.Predictor, gq.Surface, gq.groups.Subgroup)


def public():
    for module in MODULES:
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def described(name, value):
    if not callable(value) or value in BUILT_BY_THE_PACKAGE:
        return name
    if isinstance(value, type) and issubclass(value, nnx.Module):
        value = value.__init__
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # an exception class
        return name
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name not in FLAX]
    return name + re.sub(r"<(?:class ')?([\w.]+)[^>]*>", r"\1", str(inspect.Signature(plain)))


def surface():
    for name, value in public():
        yield described(name, value)
        ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("gequiv")]
        members = {key for c in ours for key in vars(c) if not key.startswith("_")}
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        members -= {field.name for field in fields} | {"scope", "setup"}
        for key in sorted(members):
            yield described(f"{name}.{key}", getattr(value, key))
    for section in SECTIONS:
        yield from (f"{section.__name__}: {key}" for key in section.model_fields)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"gequiv {name} {parameter.opts[0]}" for parameter in command.params)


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


def test_every_released_call_still_fits():
    now = dict(map(parsed, surface()))
    released = map(parsed, (ROOT / "tests/fixtures/api.txt").read_text().splitlines())
    for name, (positional, defaults) in released:
        new_positional, new_defaults = now[name]
        assert new_positional[: len(positional)] == positional, name
        assert defaults.keys() <= new_defaults.keys(), name
        for key, default in new_defaults.items():
            if key not in defaults:
                assert default is not None, f"{name} has a new required argument, {key}"
            elif defaults[key] is not None:
                assert default == defaults[key], f"{name} has another default for {key}"


def test_every_public_name_is_documented():
    reference = set(
        re.findall(r"\w+", " ".join(re.findall("`.*?`", (ROOT / "docs/api.md").read_text())))
    )
    for name, value in public():
        assert name.rpartition(".")[2] in reference, name
        assert value.__doc__, name


def test_the_manual_names_every_config_key():
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("data.md", "training.md", "molecules.md")
    )
    for section in SECTIONS:
        assert [key for key in section.model_fields if not re.search(rf"\b{key}\b", manual)] == []
