"""Problems in ``dim`` = d dimensions whose ``k`` lowest eigenvalues are known. No solver imports this module."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib import Ball, Box, Polygon, Problem, Result, Robin, Space
from ritzlib.compendium import exact, paper
from ritzlib.numerics.tensors import like

_ROUNDED_ZERO = 1e-9  # a computed zero eigenvalue is below this
_HIGHEST_WAVE = 40  # the Fourier coefficients of a low periodic mode are below rounding long before this
_WELL_LEVELS = 20  # higher levels of a well would feel the ends of the interval that stands for the line


class Score(NamedTuple):
    """The true errors, the error bars and the reference's uncertainties, each (k,) and over the spectrum's scale."""

    errors: np.ndarray
    bars: np.ndarray
    uncertainties: np.ndarray

    @property
    def covered(self) -> np.ndarray:
        """Whether each error is finite, and at most its bar plus the reference's uncertainty."""
        return np.isfinite(self.errors) & (self.errors <= self.bars + self.uncertainties)


@dataclass(frozen=True, eq=False)
class Case:
    """A problem and its k lowest eigenvalues. It unpacks as ``problem, spectrum``.

    Parameters
    ----------
    problem : Problem
    spectrum : ndarray
        The reference eigenvalues (k,), ascending and with multiplicity.
    uncertainty : float or ndarray, default 0
        A bound on their own absolute errors.
    scale : float, default None
        What a `score` is relative to. None is the largest of them in size, or 1 if all are zero.

    Examples
    --------
    >>> POLYGONS["L-shape"].k
    10
    """

    problem: Problem
    spectrum: np.ndarray
    uncertainty: float | np.ndarray = 0.0
    scale: float | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.problem, self.spectrum))

    @property
    def k(self) -> int:
        """The number of known eigenvalues."""
        return len(self.spectrum)

    def score(self, eigenvalues: ArrayLike, bars: ArrayLike) -> Score:
        """Set computed `eigenvalues` (k,) and their error `bars` (k,) against the reference."""
        scale = self.scale or abs(self.spectrum).max() or 1.0
        errors = abs(np.asarray(eigenvalues) - self.spectrum)
        errors[np.isnan(errors)] = np.inf  # a run that broke down has NaN eigenvalues, and ranks last
        return Score(errors / scale, np.asarray(bars) / scale, np.full(self.k, self.uncertainty) / scale)

    def miss(self, result: Result) -> np.ndarray:
        """The true absolute error (k,) of each eigenvalue of a `result`."""
        return abs(result.eigenvalues - self.spectrum)

    def worst(self, eigenvalues: np.ndarray) -> float:
        """The largest error relative to its own eigenvalue, or to the largest one where the spectrum reaches zero."""
        errors = abs(eigenvalues - self.spectrum)
        scale = self.spectrum if self.spectrum[0] > _ROUNDED_ZERO else abs(self.spectrum).max()
        return float((errors / scale).max())


def level_sums(levels: list[np.ndarray], k: int) -> np.ndarray:
    """The k lowest sums of one of the `levels` from each axis.

    >>> level_sums([np.array([1, 3, 5])] * 2, 3).tolist()
    [2.0, 4.0, 4.0]
    """
    return np.array([total for total, _ in exact.lowest_sums(levels, k)])


def cube(dim: int, k: int, potential: str = "π²t²") -> Case:
    """−Δ + Σ w(x_i) on the unit cube, with Dirichlet walls.

    Parameters
    ----------
    dim : int
    k : int
    potential : str, default "π²t²"
        The name of w in ``paper.POTENTIALS``.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.cube(10, 2).spectrum.round(2)
    array([125.53, 155.65])
    """
    w = paper.POTENTIALS[potential]
    box = Box([0] * dim, [1] * dim)
    return Case(Problem(box, lambda x: w(x).sum(1)), exact.box(box, k, w))


def ball(dim: int, k: int) -> Case:
    """−Δ on the unit ball, with a Dirichlet wall.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.ball(3, 1).spectrum.round(4)  # π²
    array([9.8696])
    """
    return Case(Problem(Ball(dim)), exact.ball(Ball(dim), k))


def robin_cube(dim: int, k: int, alpha: float) -> Case:
    """−Δ on the unit cube, with ∂u/∂n + αu = 0 on its walls. α = 0 is the Neumann problem.

    Parameters
    ----------
    dim : int
    k : int
    alpha : float

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.robin_cube(2, 1, alpha=1).spectrum.round(3)
    array([3.414])
    """
    box = Box([0] * dim, [1] * dim)
    boundary = Robin(alpha) if alpha else "neumann"
    return Case(Problem(box, boundary=boundary), exact.box(box, k, alpha=alpha))


def periodic(dim: int, k: int) -> Case:
    """w = Σ cos x_i on the torus. On one axis it couples each wave exp(int) to its two neighbours.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.periodic(1, 1).spectrum.round(3)
    array([-0.378])
    """
    n = np.arange(-_HIGHEST_WAVE, _HIGHEST_WAVE + 1)
    cosine = (np.eye(len(n), k=1) + np.eye(len(n), k=-1)) / 2
    levels = np.linalg.eigvalsh(np.diag(n**2.0) + cosine)
    problem = Problem(Box([0] * dim, [2 * math.pi] * dim), lambda x: x.cos().sum(1), boundary="periodic")
    return Case(problem, level_sums([levels] * dim, k))


def weighted_cube(dim: int, k: int) -> Case:
    """A = ρ = exp(Σ x_i) on the unit cube. The substitution u = v/√ρ gives −Δv + (d/4)v = λv.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.weighted_cube(1, 1).spectrum.round(4)  # π² + 1/4
    array([10.1196])
    """
    box = Box([0] * dim, [1] * dim)
    problem = Problem(box, diffusion=lambda x: x.sum(1).exp(), density=lambda x: x.sum(1).exp())
    return Case(problem, exact.box(box, k) + dim / 4)


def rotation(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The orthogonal matrix R (d, d) and the strengths c (d,) of ``anharmonic``. R is random, with the seed d.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.rotation(3)[1]
    array([0.1, 0.3, 0.5])
    """
    gaussian = np.random.default_rng(dim).normal(size=(dim, dim))
    return np.linalg.qr(gaussian).Q, np.linspace(0.1, 0.5, dim)


def anharmonic(dim: int, k: int) -> Case:
    """w = ‖x‖² + Σ c_i (Rx)_i⁴ on R^d: every coordinate couples to every other, yet it separates along R's rows.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.anharmonic(1, 1).spectrum.round(4)
    array([1.0653])
    """
    R, strengths = rotation(dim)

    def potential(x: Tensor) -> Tensor:
        return x.square().sum(1) + (x @ like(R.T, x)).square().square() @ like(strengths, x)

    wells = [np.polynomial.Polynomial([0, 0, 1, 0, c]) for c in strengths]
    levels = [_well_levels(well, reach=9) for well in wells]
    return Case(Problem(Space(dim), potential), level_sums(levels, k))


def chain(dim: int, k: int) -> Case:
    """w = ‖x‖² + 0.4 Σ x_i x_(i+1) on R^d. Its normal modes are oscillators with ω_j² = 1 + 0.4 cos(jπ/(d + 1)).

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.chain(2, 1).spectrum.round(4)  # √1.2 + √0.8
    array([1.9899])
    """
    frequencies = np.sqrt(1 + 0.4 * np.cos(np.arange(1, dim + 1) * math.pi / (dim + 1)))
    levels = [(2 * np.arange(k) + 1) * omega for omega in frequencies]
    problem = Problem(Space(dim), lambda x: x.square().sum(1) + 0.4 * (x[:, 1:] * x[:, :-1]).sum(1))
    return Case(problem, level_sums(levels, k))


def correlated(dim: int) -> Case:
    """A ground state exp(−S) that separates in no frame: S = ‖x‖²/2 + ½ Σ log cosh(x_i − x_(i+1)), around a ring.

    It belongs to w = ‖∇S‖² − ΔS + d, with the eigenvalue d.

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.correlated(5).spectrum
    array([5.])
    """

    def potential(x: Tensor) -> Tensor:
        bond = torch.tanh(x - x.roll(-1, 1))
        grad_S = x + (bond - bond.roll(1, 1)) / 2
        return grad_S.square().sum(1) - (1 - bond.square()).sum(1)

    return Case(Problem(Space(dim), potential), np.array([float(dim)]))


def double_well(dim: int, k: int, depth: float = 4) -> Case:
    """w on R^d is t⁴ − depth · t² along the first row of a rotation, and t² in each direction across it.

    Parameters
    ----------
    dim : int
    k : int
    depth : float, default 4

    Examples
    --------
    >>> from ritzlib.compendium import cases
    >>> cases.double_well(1, 2).spectrum.round(2)  # a pair split by tunnelling
    array([-1.71, -1.25])
    """
    R, _ = rotation(dim)

    def potential(x: Tensor) -> Tensor:
        t = x @ like(R[0], x)
        return x.square().sum(1) + t**4 - (depth + 1) * t**2

    along = _well_levels(lambda t: t**4 - depth * t**2, reach=6)
    across = 2.0 * np.arange(k) + 1
    return Case(Problem(Space(dim), potential), level_sums([along] + [across] * (dim - 1), k))


def _well_levels(well: exact.Function, reach: float) -> np.ndarray:
    """The low levels of a well on the line, whose modes are negligible beyond ±reach."""
    levels, _ = exact.interval(well, -reach, reach)
    return levels[:_WELL_LEVELS]


def _polygon(vertices: list[tuple[int, int]], eigenvalues: str) -> Case:
    return Case(Problem(Polygon(vertices)), np.array(eigenvalues.split(), dtype=float))


# Published values, as quoted in lappy/reference.py of github.com/hjrrockies/lappy (commit 80e9e78). The drums' are
# from T. A. Driscoll, "Eigenmodes of isospectral drums", SIAM Review 39 (1997).
_L = """9.639723844021946 15.197251926454308 19.739208802178716 29.521481114144848 31.912635957137752
41.47450989021491 44.94848778135119 49.34802200544678 49.34802200544678 56.70960988738507"""
_DRUMS = """2.53794399980 3.65550971352 5.17555935622 6.53755744376 7.24807786256
9.20929499840 10.5969856913 11.5413953956 12.3370055014 13.0536540557"""
POLYGONS = {
    "L-shape": _polygon([(-1, -1), (0, -1), (0, 0), (1, 0), (1, 1), (-1, 1)], _L),
    "first drum": _polygon([(1, -3), (3, -1), (3, 1), (-1, 1), (-1, 3), (-3, 1), (-1, -1), (1, -1)], _DRUMS),
    "second drum": _polygon([(1, -3), (1, -1), (3, -1), (1, 1), (-1, 1), (-1, 3), (-3, 3), (-3, 1)], _DRUMS),
}
