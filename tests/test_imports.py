import ast
import subprocess
import sys
from pathlib import Path

import gequiv

LAYERS = [
    "errors",
    "groups",
    "ops",
    "pure",
    "nn",
    "linen",
    "store",
    "config",
    "data",
    "train",
    "symmetry",
    "theory",
    "sweep",
    "report",
    "api",
    "cli",
    "__main__",
]


def test_imports_run_one_way():
    root = Path(gequiv.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py", root / "data/__init__.py"}:
        own = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gequiv"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(LAYERS.index(name) <= own for name in used if name in LAYERS), path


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
