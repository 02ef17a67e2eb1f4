"""Eigenvalues of elliptic operators by the Deep Ritz method, with error bars."""

from .domains import Ball, Box
from .penalized import Penalized
from .problem import Problem, Robin
from .result import Result, load
from .solver import ConvergenceWarning, __version__, solve

__all__ = [
    "Ball",
    "Box",
    "ConvergenceWarning",
    "Penalized",
    "Problem",
    "Result",
    "Robin",
    "__version__",
    "load",
    "solve",
]
