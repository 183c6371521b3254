import ast
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import gequiv

ROOT = Path(gequiv.__file__).parent


def private_names(tree, kind):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            is_on_self = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            found = [(node.attr, "defined" if is_on_self else "used")]
        elif isinstance(node, ast.ImportFrom):
            found = [(alias.name, "used") for alias in node.names]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Name):
            found = [(getattr(node, "name", None) or node.id, "defined")]
        else:
            found = []
        yield from (name for name, how in found if how == kind and re.match("_[^_]", name))


def test_an_underscore_means_this_package_only():
    """`lint-imports` checks the order of the packages."""
    packages = defaultdict(list)
    for path in ROOT.rglob("*.py"):
        packages[path.relative_to(ROOT).parts[0]].append(ast.parse(path.read_text()))
    for package, trees in packages.items():
        used, defined = (
            {name for tree in trees for name in private_names(tree, kind)}
            for kind in ("used", "defined")
        )
        assert used - defined <= {"_replace", "_make", "_asdict", "_fields", "_exit", "_Hash"}, (
            package
        )


@pytest.mark.costly
def test_the_layers_load_nothing_heavy_and_change_no_setting():
    script = """
import sys
import gequiv as gq
assert "jax" not in sys.modules
import flax.linen, flax.nnx, jax
settings = dict(jax.config.values)
net = gq.nn.GroupAveragedMLP(gq.groups.cyclic(3).natural(), 2, rngs=flax.nnx.Rngs(0))
gq.linen, gq.pure, gq.risk, gq.equivariance_error(net, net.rep_in)
heavy = {"orbax.checkpoint", "pandas", "matplotlib", "typer", "pydantic", "sympy"} & {*sys.modules}
assert not heavy, heavy
assert all(jax.config.values[name] == value for name, value in settings.items())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_two_classes_share_a_name():
    """A layer's forms in `nn` and `linen` take the name of the pure one."""
    names = Counter(
        node.name.lstrip("_")
        for path in ROOT.rglob("*.py")
        if path.relative_to(ROOT).parts[0] not in ("nn", "linen")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
