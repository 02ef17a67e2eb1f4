"""Reference spectra that take a small classical solve: an ellipse, a central potential, a Langevin particle on a line.

No solver imports this module.
"""

import math

import numpy as np
from scipy import linalg, special

from ritzlib.compendium import exact
from ritzlib.compendium.exact import Function

_SINES = 200  # resolve the modes of a barrier of 30 kT


def ellipse(a: float, b: float, k: int, degree: int = 28) -> np.ndarray:
    """The k lowest Dirichlet eigenvalues of −Δ on x²/a² + y²/b² < 1, by Galerkin's method on the unit disk.

    The basis is 1 − r² times the ridge polynomials U_n(x cos φ + y sin φ), φ = jπ/(n + 1), which are orthogonal there.

    `degree` is the highest n. The default gives ten digits of twelve levels, if a/b is between 1/3 and 3.

    >>> ellipse(1, 1, 3, degree=12).round(3)
    array([ 5.783, 14.682, 14.682])
    """
    x, y, weights = _disk_rule(degree + 3)
    n, j = np.tril_indices(degree + 1)
    cos, sin = np.cos(j * math.pi / (n + 1)), np.sin(j * math.pi / (n + 1))
    along = x * cos + y * sin
    ridge = special.eval_chebyu(n, along)
    ridge_derivative = 2 * special.eval_gegenbauer(n - 1, 2.0, along)
    cutoff = 1 - x**2 - y**2

    u = np.sqrt(weights) * cutoff * ridge
    u_x = np.sqrt(weights) * (cutoff * ridge_derivative * cos - 2 * x * ridge) / a
    u_y = np.sqrt(weights) * (cutoff * ridge_derivative * sin - 2 * y * ridge) / b
    inverses = linalg.eigvalsh(u.T @ u, u_x.T @ u_x + u_y.T @ u_y)
    return 1 / inverses[::-1][:k]


def _disk_rule(radii: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and weights (q, 1) that are exact on the unit disk below the degree 2 · radii − 1, up to a factor."""
    nodes, weights = special.roots_sh_legendre(radii)
    r, angle = np.meshgrid(nodes, np.linspace(0, 2 * math.pi, 2 * radii, endpoint=False))
    return (r * np.cos(angle)).reshape(-1, 1), (r * np.sin(angle)).reshape(-1, 1), (r * weights).reshape(-1, 1)


def central(w: Function, reach: float, k: int) -> np.ndarray:
    """The k lowest eigenvalues of −Δ + w(r) on R³, with multiplicity.

    w is smooth but for a pole 1/r, and the modes are negligible beyond the radius `reach`.

    >>> central(np.square, reach=9, k=5).round(6)
    array([3., 5., 5., 5., 7.])
    """

    def sector(ell: int) -> np.ndarray:
        levels, _ = exact.interval(lambda r: w(r) + ell * (ell + 1) / r**2, 0, reach)
        return np.repeat(levels, 2 * ell + 1)

    # The lowest level rises with l, and the degrees up to l already give (l + 1)² levels.
    return np.sort(np.concatenate([sector(ell) for ell in range(math.isqrt(k) + 1)]))[:k]


def rates(dV: Function, reach: float, k: int) -> np.ndarray:
    """The k lowest rates of −u″ + V′u′ = λu on the line. The first is zero.

    With ψ = u exp(−V/2) they are the squared singular values of ψ ↦ ψ′ + V′ψ/2, so a tiny rate keeps its digits.

    `dV` is V′, and exp(−V/2) is negligible beyond ±`reach`.

    >>> rates(lambda t: t, reach=14, k=3).round(9)
    array([0., 1., 2.])
    """
    points = 2 * _SINES
    t = reach * ((2 * np.arange(points) + 1) / points - 1)
    wavenumbers = np.arange(1, _SINES + 1) * math.pi / (2 * reach)
    phases = np.outer(t + reach, wavenumbers)
    factor = math.sqrt(2 / points) * (wavenumbers * np.cos(phases) + dV(t)[:, None] / 2 * np.sin(phases))
    return np.r_[0, linalg.svdvals(factor)[::-1][1:k] ** 2]
