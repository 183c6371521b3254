"""`fit` on a mapped file, in a process of its own: what it allocates, and what reading costs.

The file was just written, so the system usually has it cached, and the times leave out the disk.
Checkpoints add one pass over it, for its fingerprint.
"""

import re
import sys
import tempfile
import threading
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
from flax import nnx

import gequiv as gq
from benchmarks.timing import print_row, whole_process

ROWS, INPUTS, BLOCKS = 2**24, 64, 64
STEPS, BATCH = 20_000, 256


def run(options: Namespace) -> None:
    print_row("rows from", "seconds", "peak MB allocated", "training loss", header=True)
    with tempfile.TemporaryDirectory() as folder:
        x = np.lib.format.open_memmap(f"{folder}/x.npy", "w+", np.float32, (ROWS, INPUTS))
        for number, block in enumerate(np.split(x, BLOCKS)):
            block[:] = np.random.default_rng(number).standard_normal(block.shape, np.float32)
        np.save(f"{folder}/y.npy", np.concatenate([abs(b).mean(1) for b in np.split(x, BLOCKS)]))
        for form in ("the mapped file", "the mapped file, with checkpoints", "memory"):
            command = [sys.executable, "-m", "benchmarks.stream", folder, form]
            print_row(form, *whole_process(command)[2].split())


def allocated_megabytes() -> float:
    """Linux's count of anonymous memory. It leaves out the file's pages, which are only a cache."""
    found = re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1e3 if found else np.nan


def measure(folder: Path, form: str) -> None:
    mode, peak = None if form == "memory" else "r", [0.0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], allocated_megabytes())
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    x, y = (np.load(folder / f"{name}.npy", mmap_mode=mode) for name in "xy")
    net = gq.nn.GroupAveragedMLP(gq.groups.board(8).natural(), 64, rngs=nnx.Rngs(0))
    saved, began = folder / "fit" if "checkpoints" in form else None, time.perf_counter()
    result = gq.fit(net, x, y, steps=STEPS, batch_size=BATCH, checkpoint_dir=saved, progress=False)
    seconds, loss = time.perf_counter() - began, result.history["train_loss"][-1]
    print(f"{seconds:.1f} {peak[0]:,.0f} {loss:.3g}")


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2])
