"""Run the checks for one chip. `scripts/check-accelerators` sets up their environment."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from compilation.checks import CHIPS, all_checks, run_check


def main() -> None:
    parser = argparse.ArgumentParser(prog="check-accelerators", description=__doc__)
    parser.add_argument("chip", choices=CHIPS)
    parser.add_argument("--only", default="", help="Run the checks whose name contains this.")
    parser.add_argument("--jobs", type=int, default=1, help="Share them among so many processes.")
    options = parser.parse_args()
    names = [name for name in all_checks(options.chip) if options.only in name]
    if not names and options.chip != "tpu":  # a TPU has only some of the checks
        parser.error(f"no check's name contains {options.only!r}")
    missed = 0
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        results = (pool.map if options.jobs > 1 else map)(partial(run_check, options.chip), names)
        for name, findings in zip(names, results, strict=True):
            print(f"{options.chip}: {name}: {'; '.join(findings.figures)}", flush=True)
            missed += findings.failed
    sys.exit(f"{missed} check(s) missed a target." if missed else 0)


if __name__ == "__main__":
    main()
