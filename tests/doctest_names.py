"""A pytest plugin that gives docstring examples the names `mg` and `np`."""

import sys

import numpy as np
import pytest

import markovga as mg


@pytest.fixture(autouse=True, scope="session")
def _names(doctest_namespace):
    doctest_namespace.update(mg=mg, np=np)


@pytest.fixture(autouse=True)
def _close_figures():
    """Matplotlib warns once twenty figures are open."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
