"""The estimators' methods are documented, and their examples hold."""

import doctest
import inspect

import pytest

from tfnpca import NeuralPCA, PCAAutoencoder, load, rank_score


def public_functions(estimator):
    """Those that this package defines, and not scikit-learn."""
    members = inspect.getmembers(estimator, inspect.isfunction)
    public = [function for name, function in members if not name.startswith("_")]
    return [function for function in public if function.__module__.startswith("tfnpca")]


FUNCTIONS = [*public_functions(NeuralPCA), *public_functions(PCAAutoencoder), load, rank_score]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_a_docstring_describes_each_argument_and_its_example_holds(function):
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert f"    {name}: " in function.__doc__
    example = doctest.DocTestParser().get_doctest(function.__doc__, {}, function.__name__, None, 0)
    assert not doctest.DocTestRunner().run(example).failed
