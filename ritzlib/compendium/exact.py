"""Reference spectra, with multiplicity. No solver imports this module.

``alpha`` is the Robin constant in ∂u/∂n + αu = 0. Infinity, the default, is the Dirichlet wall.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, optimize, special

from ritzlib import Ball, Box
from ritzlib.numerics import checks, sums

Function = Callable[[np.ndarray], np.ndarray]

_DEGREES_PER_LEVEL = 3  # only the lowest third of a polynomial Galerkin spectrum is well resolved
_MIN_DEGREE = 120  # resolves a smooth potential, however few levels are asked for
_MAX_DEGREE = 600  # keeps the dense eigenproblem cheap
_RADIAL_NODES = 100  # far more Gauss nodes than a profile without oscillations needs
_ROOT_SCAN_STEP = 0.25  # roots of a Bessel wall condition are about π apart, so no step holds two
_NEAR_ZERO = 1e-4  # z = 0 solves the wall condition trivially, so the scan starts just after it


def interval(
    potential: Function | None = None, lower: float = 0, upper: float = 1, alpha: float = math.inf, degree: int = 120
) -> tuple[np.ndarray, Function]:
    """The lowest levels of −u″ + w(t)u = λu on an interval, by a Legendre–Galerkin solve.

    Returns m = ``degree // 3`` levels, and a map from points (n,) to their orthonormal modes (n, m).

    Parameters
    ----------
    potential : callable or None, default None
        The map w from points (n,) to values (n,). None means w = 0.
    lower : float, default 0
        The left end.
    upper : float, default 1
        The right end.
    alpha : float, default inf
        The Robin constant at both ends.
    degree : int, default 120
        The highest polynomial degree.

    Examples
    --------
    >>> from ritzlib.compendium import exact
    >>> levels, modes = exact.interval(lambda t: t**2, -9, 9)
    >>> levels[:3].round(6)
    array([1., 3., 5.])
    """
    half = (upper - lower) / 2
    s, weights = special.roots_legendre(2 * degree)
    w = np.zeros_like(s) if potential is None else np.asarray(potential(lower + half * (s + 1)))
    basis = _legendre_basis(degree, alpha)

    u = legendre.legval(s, basis).T
    du = legendre.legval(s, legendre.legder(basis)).T
    mass = half * (u.T * weights) @ u
    stiffness = (du.T * weights) @ du / half + half * (u.T * weights * w) @ u
    if alpha != math.inf:
        at_ends = legendre.legval([-1, 1], basis).T
        stiffness += alpha * at_ends.T @ at_ends

    shift = _below_spectrum(w.min(), half, alpha)
    levels, vectors = _lowest_eigenpairs(stiffness, mass, shift, degree // _DEGREES_PER_LEVEL)
    series = basis @ vectors
    # exp(−s) is neither even nor odd, so the overlap with it fixes the sign of modes of either parity.
    series *= np.sign((weights * np.exp(-s)) @ legendre.legval(s, series).T)

    def modes(t: np.ndarray) -> np.ndarray:
        return legendre.legvander((np.asarray(t) - lower) / half - 1, len(series) - 1) @ series

    return levels, modes


def _legendre_basis(degree: int, alpha: float) -> np.ndarray:
    """The Legendre coefficients of the trial functions on [−1, 1], one function a column."""
    orthonormal = np.diag(np.sqrt(np.arange(degree) + 0.5))
    # Integrated Legendre polynomials vanish at both ends and have orthonormal derivatives.
    bubbles = legendre.legint(orthonormal[:, 1:], lbnd=-1)
    if alpha == math.inf:
        return bubbles
    constant_and_linear = np.eye(degree + 1, 2)
    return np.hstack([constant_and_linear, bubbles])


def _below_spectrum(least_potential: float, half: float, alpha: float) -> float:
    """A number below the lowest level. By the trace inequality, α < 0 lowers it by at most 2α² + 2|α|/half."""
    attraction = max(-alpha, 0)
    return least_potential - 1 / half**2 - 2 * attraction * (attraction + 1 / half)


def _lowest_eigenpairs(K: np.ndarray, M: np.ndarray, shift: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest solutions of Kv = λMv, with vᵀMv = 1. ``shift`` must be below them all."""
    # The inverted pencil, whose eigenvalues are 1/(λ − shift), keeps the low levels accurate to rounding.
    inverses, vectors = linalg.eigh(M, K - shift * M)
    inverses = inverses[::-1][:count]
    vectors = vectors[:, ::-1][:, :count]
    return shift + 1 / inverses, vectors / np.sqrt(inverses)


def lowest_sums(levels: Sequence[np.ndarray], k: int) -> list[tuple[float, tuple[int, ...]]]:
    """The k lowest sums of one level from each axis, as ascending pairs of a sum and the indices that give it.

    Parameters
    ----------
    levels : sequence of ndarray
        The ascending levels of each axis.
    k : int
        The number of sums. It is a ``ValueError`` if a level beyond those given might be needed.

    Examples
    --------
    >>> from ritzlib.compendium import exact
    >>> exact.lowest_sums([[1, 4, 9], [1, 3, 5]], 3)
    [(2.0, (0, 0)), (4.0, (0, 1)), (5.0, (1, 0))]
    """
    totals, indices = sums.lowest_sums([axis[:k] for axis in levels], k)
    counts = np.array([len(axis) for axis in levels])
    # If a sum takes the last level of an axis with fewer than k, the next level might count too.
    exhausted = (counts < k) & (indices == counts - 1)
    if len(totals) < k or exhausted.any():
        raise ValueError(f"k = {k} needs more levels on an axis than were resolved")
    return [(total, tuple(n)) for total, n in zip(totals.tolist(), indices.tolist())]


def box(domain: Box, k: int, potential: Function | None = None, alpha: float = math.inf) -> np.ndarray:
    """The k lowest eigenvalues of −Δ + Σ w(x_i) on a box. Each is a sum of one level from each axis.

    Parameters
    ----------
    domain : Box
        The box, in any dimension.
    k : int
        The number of eigenvalues.
    potential : callable or None, default None
        The map w from coordinates (n,) to values (n,). None means w = 0.
    alpha : float, default inf
        The Robin constant on every side.

    Examples
    --------
    >>> import math
    >>> import ritzlib as rl
    >>> from ritzlib.compendium import exact
    >>> exact.box(rl.Box([0, 0], [math.pi, math.pi]), 4).round(6)
    array([2., 5., 5., 8.])
    """
    values, _ = box_modes(domain, k, potential, alpha)
    return values


def box_modes(
    domain: Box, k: int, potential: Function | None = None, alpha: float = math.inf
) -> tuple[np.ndarray, Function]:
    """The eigenvalues of ``box``, and a map from points (n, d) to their orthonormal eigenfunctions (n, k).

    Parameters
    ----------
    domain : Box
        The box, in any dimension.
    k : int
        The number of eigenpairs.
    potential : callable or None, default None
        The map w from coordinates (n,) to values (n,). None means w = 0.
    alpha : float, default inf
        The Robin constant on every side.

    Examples
    --------
    >>> import numpy as np
    >>> import ritzlib as rl
    >>> from ritzlib.compendium import exact
    >>> values, modes = exact.box_modes(rl.Box([0, 0], [1, 1]), 1)
    >>> modes(np.array([[0.5, 0.5]])).round(6)  # 2 sin(πx) sin(πy)
    array([[2.]])
    """
    degree = max(_MIN_DEGREE, min(_DEGREES_PER_LEVEL * checks.integer("k", k), _MAX_DEGREE))
    intervals = list(zip(domain.lower, domain.upper))
    solved = {ends: interval(potential, *ends, alpha, degree) for ends in set(intervals)}
    axes = [solved[ends] for ends in intervals]
    lowest = lowest_sums([levels for levels, _ in axes], k)
    values = np.array([total for total, _ in lowest])
    quantum_numbers = np.array([indices for _, indices in lowest])

    def modes(x: np.ndarray) -> np.ndarray:
        factors = []
        for (_, axis_modes), t, n in zip(axes, x.T, quantum_numbers.T):
            factors.append(axis_modes(t)[:, n])
        return np.prod(factors, axis=0)

    return values, modes


def ball(domain: Ball, k: int, alpha: float = math.inf) -> np.ndarray:
    """The k lowest eigenvalues (z/R)² of −Δ on a ball of radius R, where z solves the wall condition.

    A mode is ``r^(1−d/2) J_ν(zr/R)`` times a spherical harmonic of degree l, where ν = l + d/2 − 1.

    Parameters
    ----------
    domain : Ball
        A ball without a hole.
    k : int
        The number of eigenvalues.
    alpha : float, default inf
        The Robin constant, at least 0.

    Examples
    --------
    >>> import ritzlib as rl
    >>> from ritzlib.compendium import exact
    >>> exact.ball(rl.Ball(2), 3).round(3)
    array([ 5.783, 14.682, 14.682])
    """
    if domain.inner_radius or alpha < 0:
        raise ValueError("ball needs inner_radius = 0 and alpha ≥ 0")
    highest_degree = checks.integer("k", k) if domain.dim > 1 else 1  # on a line a mode is either even or odd
    values = [0.0] if alpha == 0 else []  # the constant Neumann mode has z = 0, which the root scan leaves out
    for degree in range(highest_degree + 1):
        levels = (_wall_roots(domain.dim, degree, alpha * domain.radius, k) / domain.radius) ** 2
        # From degree 1 on, the lowest level rises with the degree, so no later degree can contribute.
        if degree > 1 and len(values) == k and levels[0] > values[-1]:
            break
        copies = min(_count_harmonics(domain.dim, degree), k)
        values = sorted([*values, *np.repeat(levels, copies)])[:k]
    return np.array(values)


def ball_profile(dim: int, degree: int, r: np.ndarray, alpha: float = math.inf) -> np.ndarray:
    """The radial factor f(r), with ∫ f² r^(d−1) dr = 1, of the unit ball's lowest mode of a given degree.

    Parameters
    ----------
    dim : int
        The dimension d.
    degree : int
        The degree l of the spherical harmonic.
    r : ndarray
        Radii between 0 and 1. The result has the same shape.
    alpha : float, default inf
        The Robin constant, at least 0. The constant Neumann mode is left out.

    Examples
    --------
    >>> import numpy as np
    >>> from ritzlib.compendium import exact
    >>> exact.ball_profile(3, 0, np.array([0.0, 0.5])).round(3)  # √2 sin(πr)/r
    array([4.443, 2.828])
    """
    z = _wall_roots(dim, degree, alpha, 1)[0]

    def profile(r: np.ndarray) -> np.ndarray:
        # This is a multiple of r^(1−d/2) J_ν(zr), in a form that can be evaluated at r = 0.
        return r**degree * special.hyp0f1(degree + dim / 2, -((z * r) ** 2) / 4)

    nodes, weights = special.roots_sh_legendre(_RADIAL_NODES)
    squared_norm = weights @ (profile(nodes) ** 2 * nodes ** (dim - 1))
    return profile(r) / np.sqrt(squared_norm)


def _count_harmonics(dim: int, degree: int) -> int:
    """The number of spherical harmonics: the homogeneous polynomials of a degree, less the multiples of ‖x‖²."""
    homogeneous = math.comb(dim + degree - 1, degree)
    if degree < 2:
        return homogeneous
    return homogeneous - math.comb(dim + degree - 3, degree - 2)


def _wall_roots(dim: int, degree: int, alpha: float, count: int) -> np.ndarray:
    """The first z > 0 for which r^(1−d/2) J_ν(zr) meets the wall condition at r = 1."""
    order = degree + dim / 2 - 1

    def wall(z: np.ndarray) -> np.ndarray:
        if alpha == math.inf:
            return special.jv(order, z)
        return (degree + alpha) * special.jv(order, z) - z * special.jv(order + 1, z)

    # The n-th zero of J_ν is near (n + ν/2)π or below it; three more periods are a margin.
    end = 2 * order + math.pi * (count + 3)
    grid = np.r_[_NEAR_ZERO, np.arange(0.1, end, _ROOT_SCAN_STEP)]
    signs = np.sign(wall(grid))
    changes = np.flatnonzero(signs[:-1] * signs[1:] < 0)[:count]
    return np.array([optimize.brentq(wall, grid[i], grid[i + 1], xtol=1e-14) for i in changes])
