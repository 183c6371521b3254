"""Runs an adapter's docstring examples, which pytest does not collect since they need an extra."""

import doctest


def assert_examples_pass(adapter):
    """Every public name of the module must have an example. Failures go to standard output."""
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False)
    for name in adapter.__all__:
        tests = doctest.DocTestFinder().find(getattr(adapter, name), globs={})
        results = [runner.run(test) for test in tests]
        assert sum(result.attempted for result in results), f"{name} has no example"
    assert not runner.failures
