"""Eigenvalues of elliptic operators by the Deep Ritz method, with error bars."""

from .domains import Ball, Box, Space
from .penalized import Penalized
from .polygon import Polygon
from .problem import Problem, Robin
from .result import Result, load
from .solver import ConvergenceWarning, __version__, solve
from .subspace import Subspace

__all__ = [
    "Ball",
    "Box",
    "ConvergenceWarning",
    "Penalized",
    "Polygon",
    "Problem",
    "Result",
    "Robin",
    "Space",
    "Subspace",
    "__version__",
    "load",
    "solve",
]
