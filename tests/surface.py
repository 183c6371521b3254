"""The public surface, one call or key on a line. `python -m tests.surface` prints it."""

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
REFERENCE, _internal = (ROOT / "docs/api.md").read_text().split("## Internal members")
INTERNAL = set(re.findall(r"`(\w+)`", _internal))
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


def members(value):
    """The public methods and properties that a class has from gequiv."""
    ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("gequiv")]
    keys = {key for c in ours for key in vars(c) if not key.startswith("_") or key == "__call__"}
    return sorted(keys - set(fields(value)) - INTERNAL - {"scope", "setup"})


def fields(value):
    found = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [field.name for field in found if field.name[0] != "_" and field.name not in INTERNAL]


def adapters():
    """These are read and not imported, since each needs an extra."""
    for path in sorted(ROOT.glob("gequiv/interop/**/*.py")):
        adapter = path.relative_to(ROOT / "gequiv/interop").parts[0].removesuffix(".py")
        for node in ast.parse(path.read_text()).body:
            name = f"{adapter}.{getattr(node, 'name', '')}"
            if f"`{name}`" in REFERENCE:
                yield f"gequiv.interop.{name}", node


def spelt(name, node):
    if isinstance(node, ast.FunctionDef):
        for argument in ast.walk(node.args):
            argument.annotation = None
        yield f"{name}({ast.unparse(node.args)})"
        return
    yield name
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and member.target.id[0] != "_":
            yield f"{name}.{member.target.id}"
        elif isinstance(member, ast.FunctionDef) and not re.match("_[a-z]", member.name):
            yield from spelt(f"{name}.{member.name}", member)


def surface():
    for name, value in public():
        yield described(name, value)
        yield from (described(f"{name}.{key}", getattr(value, key)) for key in members(value))
        if value in BUILT_BY_THE_PACKAGE:
            yield from (f"{name}.{key}" for key in fields(value))
    for name, node in adapters():
        yield from spelt(name, node)
    for section in SECTIONS:
        yield from (f"{section.__name__}: {key}" for key in section.model_fields)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"gequiv {name}"
        yield from (f"gequiv {name} {parameter.opts[0]}" for parameter in command.params)


if __name__ == "__main__":
    print(*surface(), sep="\n")
