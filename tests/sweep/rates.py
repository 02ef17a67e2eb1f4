"""The rates of −kT u″ + V′u′ = λu between reflecting walls, each to a small part of itself, however small it is."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from tests.sweep.levels import Levels

CELLS = (200, 400, 800, 1600)
ROUNDING = 1e-12  # relative; that of one entry, times the number of cells


def rates(V: Callable[[np.ndarray], np.ndarray], kT: float, lower: float, upper: float, count: int) -> Levels:
    """The `count` ≥ 2 lowest rates for a smooth V. Finite volumes err by a series in h², which Romberg's rule sums."""
    table = np.array([_finite_volumes(V, kT, np.linspace(lower, upper, 2 * cells + 1), count) for cells in CELLS])
    for order in range(1, len(CELLS)):
        before = table[-1]
        table = table[1:] + np.diff(table, axis=0) / (4**order - 1)
    values = table[0]
    trust = abs(values - before) + ROUNDING * values
    return Levels(np.r_[0, values], np.r_[0, trust])


def _finite_volumes(V: Callable[[np.ndarray], np.ndarray], kT: float, t: np.ndarray, count: int) -> np.ndarray:
    """The nonzero rates (count − 1,) of hopping between cells. The points t are faces and centres in turn.

    The symmetrised generator is BᵀB for a bidiagonal B. Bisection on the tridiagonal matrix with a zero diagonal
    that holds B's entries finds its singular values to full relative accuracy (Demmel and Kahan, 1990).
    """
    cells = len(t) // 2
    energy = V(t) / kT
    faces, centres = energy[2:-1:2], energy[1::2]
    barriers = np.column_stack([faces - centres[:-1], faces - centres[1:]]).ravel()
    entries = np.sqrt(kT) / (t[2] - t[0]) * np.exp(-barriers / 2)
    wanted = (cells, cells + count - 2)  # the zero is at cells − 1, in the middle
    singular = linalg.eigvalsh_tridiagonal(np.zeros(2 * cells - 1), entries, "i", wanted, tol=np.finfo(float).tiny)
    return singular**2
