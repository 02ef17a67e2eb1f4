"""Eigenvalues of elliptic operators by the Deep Ritz method, with error bars."""

from ritzlib.own.method import Method
from ritzlib.penalized import Penalized
from ritzlib.problem import Ball, Box, Langevin, Particles, Polygon, Problem, Region, Robin, Space
from ritzlib.result import Result, load
from ritzlib.solver import ConvergenceWarning, __version__, solve
from ritzlib.subspace import Subspace

__all__ = [
    "Ball",
    "Box",
    "ConvergenceWarning",
    "Langevin",
    "Method",
    "Particles",
    "Penalized",
    "Polygon",
    "Problem",
    "Region",
    "Result",
    "Robin",
    "Space",
    "Subspace",
    "__version__",
    "load",
    "solve",
]
