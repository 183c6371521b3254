"""Every check of a chip, by name, so that any process can run any of them."""

from collections.abc import Callable
from functools import cache

from compilation import chips, convolutions, linear, programs, transformers, two_layer
from compilation.findings import Findings

CHIPS = {"h100": chips.h100, "tpu": chips.tpu}


@cache
def all_checks(chip_name: str) -> dict[str, Callable[[], Findings]]:
    """The longest comes first and short ones last, so that the processes end together."""
    chip = CHIPS[chip_name]()
    modules = two_layer, programs, transformers, linear, convolutions
    return dict(check for module in modules for check in module.checks(chip))


def run_check(chip_name: str, name: str) -> Findings:
    return all_checks(chip_name)[name]()
