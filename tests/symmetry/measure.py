"""The search's figures: `python -m tests.symmetry.measure public|found|none [SEED]`."""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gequiv.data import find_symmetry
from tests.symmetry import made_up, public


def on_public_tables(seed):
    for load in public.bolt, public.grid, public.tic_tac_toe, public.poker:
        problem = load(Path(os.environ["GEQUIV_DATA"]))
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            text, is_right = public.searched(problem, Path(folder), seed)
        seconds = time.perf_counter() - start
        print(
            f"{load.__name__}: {'right' if is_right else 'WRONG'}, {seconds:.0f} s\n{text}",
            flush=True,
        )


def with_a_group(seed):
    _count((shape, made_up.symmetric(at, seed)) for at, shape in enumerate(made_up.SHAPES))


def with_none(seed):
    _count((number, made_up.asymmetric(number, seed)) for number in range(100))


def _count(problems):
    outcomes, longest = Counter(), 0
    for name, (x, y, group) in problems:
        start = time.perf_counter()
        found = find_symmetry(x, y)
        seconds = time.perf_counter() - start
        outcome = made_up.outcome(found, group)
        outcomes[outcome] += 1
        longest = max(longest, seconds)
        orders = f"order {found.rep_in.group.order} of {len(group)}"
        print(f"{name}, {x.shape[1]} columns: {outcome}, {orders}, {seconds:.0f} s", flush=True)
    print(dict(outcomes), f"in at most {longest:.0f} s each")


if __name__ == "__main__":
    parts = {"public": on_public_tables, "found": with_a_group, "none": with_none}
    parts[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 0)
