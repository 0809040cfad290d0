"""The examples in the docstrings of the public bijectors and flows hold."""

import doctest

import pytest

from tfnpca import bijectors, flows

PUBLIC = {name: getattr(module, name) for module in (bijectors, flows) for name in module.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_hold(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(PUBLIC[name], name):
        runner.run(example)
    assert runner.tries
    assert not runner.failures
