"""Measure a trained ground state's error, and fit the rate at which it falls. No solver imports this module."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Chebyshev
from scipy import special, stats
from torch import Tensor

from ritzlib import Ball, Box, Problem
from ritzlib.compendium import exact
from ritzlib.penalized.points import bubble_sampler, uniform_share

_DEGREE = 40  # of the polynomial that stands for a smooth ground state on one axis
_POINTS_AT_ONCE = 2048  # so that a network's layers stay in the cache
_SEED = 2**60  # far from the small seeds of the runs, so the points are not training points


class GroundState:
    """The exact ground state φ of −Δ + Σ w(x_i) on the unit cube, or of −Δ on the unit ball, to measure errors by.

    Integration by parts gives a(u,u) − λ₁‖u‖² = ∫ |∇u − u ∇φ/φ|² for any u, with no boundary term. The integrand
    vanishes at u = φ, so its sample mean has a small *relative* error however small the excess is.

    Parameters
    ----------
    dim : int
    potential : callable or None
        The smooth map w from coordinates (n,) to values (n,). None means w = 0, which a ball needs.
    alpha : float
        The Robin constant. If it is infinite the walls are Dirichlet's, and u must vanish on them.
    points : int, default 2^15
        The number of weighted Sobol' points for the integrals.
    ball : bool, default False
        Whether the domain is the ball.

    Attributes
    ----------
    eigenvalue : float
        λ₁.

    Examples
    --------
    >>> ground = GroundState(1, None, alpha=1)
    >>> round(ground.eigenvalue + ground.excess(lambda x: x), 3)  # a(x, x) / ‖x‖² = (1 + 1) / (1/3)
    6.0
    """

    def __init__(
        self, dim: int, potential: Callable | None, alpha: float, points: int = 2**15, ball: bool = False
    ) -> None:
        self._points, self._is_ball = points, ball
        self._domain = Ball(dim) if ball else Box([0] * dim, [1] * dim)
        if not ball:
            levels, modes = exact.interval(potential, alpha=alpha)
            self._on_axis = Chebyshev.interpolate(lambda t: modes(t)[:, 0], _DEGREE, domain=[0, 1])
            self.eigenvalue = dim * float(levels[0])
        elif potential is None:
            self.eigenvalue = float(exact.ball(Ball(dim), 1, alpha)[0])
        else:
            raise ValueError("potential must be None on the ball")

    def excess(self, function: Callable[[Tensor], Tensor]) -> float:
        """a(u,u)/‖u‖² − λ₁, where u is the first column of a torch `function` from points (n, d) to values (n, k).

        >>> round(GroundState(2, None, alpha=0).excess(lambda x: torch.cos(torch.pi * x)), 2)  # π²
        9.87
        """
        sampler = bubble_sampler(Problem(self._domain), torch.Generator().manual_seed(_SEED))
        for _ in range(3):  # a poorly trained u lives elsewhere than φ does, and the points must follow it
            energies, masses = self._integrands(function, *sampler.interior(self._points // 8))
            sampler.observe(energies / energies.sum() + masses / masses.sum())
            sampler.refit(uniform_share(self._domain))
        energies, masses = self._integrands(function, *sampler.interior(self._points))
        return float(energies.sum() / masses.sum())

    def _integrands(self, function: Callable[[Tensor], Tensor], x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """|∇u − u ∇φ/φ|² and u², times the weights (n,)."""
        energies, masses = [], []
        for block in x.split(_POINTS_AT_ONCE):
            points = block.clone().requires_grad_()
            values = function(points)[:, :1]
            (grad,) = torch.autograd.grad(values.sum(), points)
            u, grad_log = values.detach(), torch.from_numpy(self._grad_log(block.numpy()))
            energies.append((grad - u * grad_log).square().sum(1))
            masses.append(u[:, 0] ** 2)
        return weights * torch.cat(energies), weights * torch.cat(masses)

    def _grad_log(self, x: np.ndarray) -> np.ndarray:
        """∇φ/φ (n, d). On the ball φ = ₀F₁(d/2; −λ₁r²/4), a Bessel function over a power of r."""
        if not self._is_ball:
            return self._on_axis.deriv()(x) / self._on_axis(x)
        dim, z = x.shape[1], -self.eigenvalue * (x**2).sum(1, keepdims=True) / 4
        return -self.eigenvalue / dim * special.hyp0f1(dim / 2 + 1, z) / special.hyp0f1(dim / 2, z) * x


class PowerLaw(NamedTuple):
    """A fit y ≈ factor · n^slope. The slope's 95% confidence interval is slope ± margin.

    >>> PowerLaw(factor=3.0, slope=-1.0, margin=0.1).slope
    -1.0
    """

    factor: float
    slope: float
    margin: float


def fit_power_law(n: np.ndarray, y: np.ndarray) -> PowerLaw:
    """The least-squares line through (log n, log y), with Student's interval for its slope.

    Parameters
    ----------
    n : ndarray (sizes,)
    y : ndarray (sizes,) or (sizes, repeats)
        Positive, with at least three values in all.

    Examples
    --------
    >>> n = np.array([1, 4, 16])
    >>> np.round(fit_power_law(n, 3 / np.sqrt(n)), 6).tolist()
    [3.0, -0.5, 0.0]
    """
    y = np.reshape(y, (len(n), -1))
    line = stats.linregress(np.log(n).repeat(y.shape[1]), np.log(y).ravel())
    margin = stats.t.ppf(0.975, y.size - 2) * line.stderr
    return PowerLaw(float(np.exp(line.intercept)), float(line.slope), float(margin))


def between(memorising: np.ndarray, at_floor: np.ndarray) -> np.ndarray:
    """Which sample sizes lie after the last one that is memorised, and before the next one that is at the floor.

    Parameters
    ----------
    memorising, at_floor : ndarray of bool (sizes,)
        For ascending sizes.

    Examples
    --------
    >>> between(np.array([0, 1, 0, 0, 0], bool), np.array([0, 0, 0, 1, 0], bool)).tolist()
    [False, False, True, False, False]
    """
    after = ~np.logical_or.accumulate(memorising[::-1])[::-1]
    return after & ~np.logical_or.accumulate(at_floor & after)
