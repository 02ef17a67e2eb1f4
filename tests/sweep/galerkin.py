"""−(Au′)′ + wu = λρu on a line, by spectral elements that are told where the coefficients are not smooth.

The eigenproblem is dense, so no level can be skipped. Two polynomial degrees give the uncertainty.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg

from tests.sweep.levels import Levels

Coefficient = float | Callable[[np.ndarray], np.ndarray]
Walls = tuple[float, float] | None  # α in ±Au′ + αu = 0 at the two ends; None joins them
DIRICHLET, NEUMANN, PERIODIC = math.inf, 0.0, None

DEGREE, FINER_DEGREE = 12, 16
LEVELS_PER_CELL = 2  # a cell of this degree resolves about two half-waves
TAIL = 1e-11  # a cell is halved if its two highest polynomials hold this share of a level's energy
ROUNDING = 1e-13  # of the energy, after the sums over all Gauss points
SPARE = 6  # levels that are resolved too, since one of a narrow band may yet fall below the last
MOST_ROUNDS, MOST_CELLS = 30, 200  # beyond these the uncertainty shows what is left
GRADING = 8.0 ** -np.arange(1, 9)  # the distances of the cells' ends from a cusp
FARTHEST, FORBIDDEN = 512, 1e5  # an infinite end is cut at this distance, or where w is this high
HIGHEST = 1e12  # no mode tells a higher w from this, and r⁻¹² would swamp the rest of its cell


@dataclass(frozen=True)
class Line:
    """A problem in one variable, in units in which its lengths are near 1. Either end may be infinite.

    The coefficients are smooth between the `breaks`, which also frame each narrow feature, and the `cusps`.
    `formula` maps a count to that many levels, where they have a closed form. A `pinned` line is singular at t = 0.
    """

    lower: float = 0.0
    upper: float = 1.0
    w: Coefficient = 0.0
    A: Coefficient = 1.0
    rho: Coefficient = 1.0
    walls: Walls = (DIRICHLET, DIRICHLET)
    breaks: Sequence[float] = ()
    cusps: Sequence[float] = ()
    ceiling: float = math.inf
    formula: Callable[[int], Levels] | None = None
    pinned: bool = False

    def levels(self, count: int) -> Levels:
        """The `count` lowest levels, or all below the ceiling."""
        return self.formula(count).lowest(count) if self.formula else spectral_elements(self, count)

    @property
    def finest(self) -> float:
        """The length of the narrowest feature, or 1."""
        return float(np.diff(np.unique(self.breaks)).min(initial=1))


class Solution(NamedTuple):
    """Ritz `values` (m,), the largest `energy` that they are a difference of, and each cell's `tail` (cells,)."""

    values: np.ndarray
    energy: float
    tail: np.ndarray


def at(coefficient: Coefficient, t: np.ndarray) -> np.ndarray:
    """The values at the points t, of any shape."""
    with np.errstate(over="ignore"):  # as in 1/cosh(t), far out
        return coefficient(t) if callable(coefficient) else np.full(np.shape(t), coefficient)


def spectral_elements(line: Line, count: int) -> Levels:
    """The lowest levels, on cells that are halved until they resolve the modes."""
    edges = _first_edges(line, count)
    coarse = _solve(line, edges, DEGREE, count + SPARE)
    for _ in range(MOST_ROUNDS):
        unresolved = coarse.tail > TAIL * coarse.energy
        if not unresolved.any() or len(edges) > MOST_CELLS:
            break
        middles = (edges[1:] + edges[:-1]) / 2
        edges = np.union1d(edges, middles[unresolved])
        coarse = _solve(line, edges, DEGREE, count + SPARE)
    fine = _solve(line, _extended(line, edges), FINER_DEGREE, count + SPARE)
    trust = abs(fine.values - coarse.values) + ROUNDING * fine.energy
    return Levels(fine.values, trust, line.ceiling).lowest(count)


def _first_edges(line: Line, count: int) -> np.ndarray:
    graded = np.add.outer(line.cusps, np.r_[-GRADING, 0, GRADING]).ravel()
    known = np.r_[line.lower, line.breaks, graded, line.upper]
    known = known[np.isfinite(known) & (line.lower <= known) & (known <= line.upper)]
    edges = np.unique(known) if len(known) else np.zeros(1)
    if line.lower == -math.inf:
        edges = np.union1d(edges, _outward(line, edges[0], -1))
    if line.upper == math.inf:
        edges = np.union1d(edges, _outward(line, edges[-1], 1))
    while len(edges) <= max(2, count / LEVELS_PER_CELL):
        longest = np.diff(edges).argmax()
        edges = np.insert(edges, longest + 1, edges[longest : longest + 2].mean())
    return edges


def _outward(line: Line, start: float, direction: int) -> np.ndarray:
    """Edges at doubling distances from `start`, as far as a bound state can reach."""
    distances = [1.0]
    while distances[-1] < FARTHEST and at(line.w, np.array(start + direction * distances[-1])) < FORBIDDEN:
        distances.append(2 * distances[-1])
    return start + direction * np.array(distances)


def _extended(line: Line, edges: np.ndarray) -> np.ndarray:
    """With one more cell at each infinite end, so that the uncertainty includes the effect of the cut."""
    before = [2 * edges[0] - edges[1]] if line.lower == -math.inf else []
    after = [2 * edges[-1] - edges[-2]] if line.upper == math.inf else []
    return np.r_[before, edges, after]


@cache
def _element(degree: int) -> tuple[np.ndarray, ...]:
    """Gauss nodes and weights (q,) on [−1, 1], and the values and slopes (q, degree + 1) of the shape functions.

    They are the falling hat, the integrated Legendre polynomials, and the rising hat.
    """
    s, weights = legendre.leggauss(2 * degree)
    series = np.zeros((degree + 1, degree + 1))
    series[:2, 0] = 0.5, -0.5
    series[:, 1:-1] = legendre.legint(np.eye(degree)[:, 1:], lbnd=-1)
    series[:2, -1] = 0.5, 0.5
    return s, weights, legendre.legval(s, series).T, legendre.legval(s, legendre.legder(series)).T


def _solve(line: Line, edges: np.ndarray, degree: int, count: int) -> Solution:
    s, weights, shapes, slopes = _element(degree)
    half = np.diff(edges)[:, None] / 2
    t = edges[:-1, None] + half * (s + 1)  # (cells, q)
    A = at(line.A, t) * weights / half
    w = np.minimum(at(line.w, t), HIGHEST) * weights * half
    rho = at(line.rho, t) * weights * half
    local_stiffness = (slopes.T * A[:, None]) @ slopes + (shapes.T * w[:, None]) @ shapes
    local_mass = (shapes.T * rho[:, None]) @ shapes

    unknowns = degree * np.arange(len(half))[:, None] + np.arange(degree + 1)  # (cells, degree + 1)
    if line.walls is PERIODIC:
        unknowns[-1, -1] = 0
    vectors = _lowest_vectors(local_stiffness, local_mass, unknowns, line.walls, count)
    c = vectors[unknowns]  # (cells, degree + 1, count)

    # The matrices lose digits on tiny cells. Rayleigh–Ritz on the modes' own slopes restores them.
    u, du = shapes @ c, slopes @ c
    kinetic = _gram(du, A)
    stiffness = kinetic + _gram(u, w)
    for alpha, at_end in zip(line.walls or (), vectors[[0, -1]]):
        if alpha != DIRICHLET:
            stiffness += alpha * np.outer(at_end, at_end)
    values = linalg.eigvalsh(stiffness, _gram(u, rho))

    highest = slice(-3, -1)
    tails = abs(np.einsum("cii->ci", local_stiffness))[:, highest, None] * c[:, highest] ** 2
    return Solution(values, max(abs(values).max(), kinetic.max()), tails.sum(1).max(1))


def _gram(f: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight · f_i f_j, for f (cells, q, m)."""
    columns = f.reshape(weights.size, -1)
    return (columns.T * weights.ravel()) @ columns


def _lowest_vectors(
    local_stiffness: np.ndarray, local_mass: np.ndarray, unknowns: np.ndarray, walls: Walls, count: int
) -> np.ndarray:
    """The lowest solutions (n, count) of Kv = λMv, with vᵀMv = 1."""
    n = unknowns.max() + 1
    K, M = np.zeros((2, n, n))
    np.add.at(K, (unknowns[:, :, None], unknowns[:, None]), local_stiffness)
    np.add.at(M, (unknowns[:, :, None], unknowns[:, None]), local_mass)
    free = np.ones(n, dtype=bool)
    for alpha, end in zip(walls or (), (0, -1)):
        free[end] = alpha != DIRICHLET
        K[end, end] += alpha
    K, M = K[np.ix_(free, free)], M[np.ix_(free, free)]

    # In the inverted pencil the wanted levels are the largest, so rounding is relative to them.
    shifted = K - _below_spectrum(K, M) * M
    inverses, found = linalg.eigh(M, shifted, subset_by_index=(len(M) - count, len(M) - 1))
    vectors = np.zeros((n, count))
    vectors[free] = found / np.sqrt(inverses)
    return vectors


def _below_spectrum(K: np.ndarray, M: np.ndarray) -> float:
    """A σ well below every level. K − σM has a Cholesky factor exactly if σ is below them all."""
    for shift in -(16.0 ** np.arange(16)):
        _, failed = linalg.lapack.dpotrf(K - shift * M)
        if not failed:
            return 2 * shift
    raise ValueError("the spectrum has no lower bound")
