"""Random problems on the whole line and on half of it. Where there is a continuum, it begins at 0."""

import math

import numpy as np
from numpy.random import Generator
from scipy import special

from tests.sweep.chance import log_uniform, pick, some_wall
from tests.sweep.galerkin import DIRICHLET, NEUMANN, Line
from tests.sweep.intervals import SPECIAL_ROUNDING, Limits
from tests.sweep.levels import Levels, closed_form

INF = math.inf
BOUND = -0.01  # a state above this decays over more than ten lengths, and is not asked for


def oscillator(rng: Generator, limits: Limits) -> Line:
    """w = t², with the levels 2n + 1."""
    return Line(-INF, INF, np.square, formula=lambda count: closed_form(2 * np.arange(count) + 1))


def oscillator_in_a_box(rng: Generator, limits: Limits) -> Line:
    """w = t² between walls that may be near, or hundreds of widths away."""
    lower, upper = -log_uniform(rng, 2, 500), log_uniform(rng, 2, 500)
    return Line(lower, upper, np.square, breaks=(-64, -16, -4, 0, 4, 16, 64))


def _gaussian(t: np.ndarray) -> np.ndarray:
    return np.exp(-(t**2) / 2)


HERMITE = Line(-INF, INF, A=_gaussian, rho=_gaussian, formula=lambda count: closed_form(np.arange(count)), pinned=True)


def hermite(rng: Generator, limits: Limits) -> Line:
    """A = ρ = exp(−t²/2). The modes are Hermite's polynomials, with the levels n."""
    return HERMITE


def morse(rng: Generator, limits: Limits) -> Line:
    """w = s²(exp(−2t) − 2 exp(−t)), with the levels −(s − n − ½)²."""
    s = log_uniform(rng, 1.5, 40)
    levels = closed_form(-(np.arange(s - 0.5, 0, -1) ** 2), BOUND)
    return Line(-INF, INF, lambda t: s**2 * np.exp(-t) * (np.exp(-t) - 2), formula=lambda count: levels)


def poschl_teller(rng: Generator, limits: Limits) -> Line:
    """w = −s(s + 1) sech²t, with the levels −(s − n)²."""
    s = pick(rng, (float(rng.integers(1, 9)), log_uniform(rng, 0.5, 30)))
    levels = closed_form(-(np.arange(s, 0, -1) ** 2), BOUND)
    return Line(-INF, INF, lambda t: -s * (s + 1) / np.cosh(t) ** 2, formula=lambda count: levels)


def anharmonic(rng: Generator, limits: Limits) -> Line:
    """w = t² + ct⁴."""
    c = log_uniform(rng, 0.01, 10)
    return Line(-INF, INF, lambda t: t**2 + c * t**4)


def double_well(rng: Generator, limits: Limits) -> Line:
    """w = t⁴ − bt² + ct: pairs that are split by tunnelling, or by a slight tilt."""
    b, c = rng.uniform(2, 16), pick(rng, (0, log_uniform(rng, 1e-6, 1)))
    return Line(-INF, INF, lambda t: t**4 - b * t**2 + c * t, breaks=(-3, -1.5, 0, 1.5, 3))


def far_well(rng: Generator, limits: Limits) -> Line:
    """A second well, far off and up to 30 times narrower, that holds low levels."""
    c, s = pick(rng, (-1, 1)) * log_uniform(rng, 6, 100), log_uniform(rng, 2, 1000)
    return two_parabolas(c, s, depth=s + rng.uniform(-6, 4))


def two_parabolas(centre: float, steepness: float, depth: float) -> Line:
    """w = min(t², steepness² (t − centre)² − depth)."""
    c, s = centre, steepness
    crossings = np.roots([s**2 - 1, -2 * s**2 * c, s**2 * c**2 - depth]).real
    breaks = (*crossings, -6, 0, 6, *(c + np.array([-6, 0, 6]) / math.sqrt(s)))
    return Line(-INF, INF, lambda t: np.minimum(t**2, (s * (t - c)) ** 2 - depth), breaks=breaks)


def finite_wells(rng: Generator, limits: Limits) -> Line:
    """One to three square or Gaussian wells, equal or not, up to 30 widths apart."""
    wells = int(rng.integers(1, 4))
    centres = log_uniform(rng, 2.2, 60) * np.arange(wells)
    depths = log_uniform(rng, 1, 300) * pick(rng, (np.ones(wells), rng.uniform(0.5, 1.5, wells)))
    square = rng.random() < 0.5

    def w(t: np.ndarray) -> np.ndarray:
        s = np.subtract.outer(t, centres)
        shapes = abs(s) < 1 if square else np.exp(-(s**2))
        return shapes @ -depths

    frame = (-1, 1) if square else (-5, 0, 5)
    return Line(-INF, INF, w, breaks=tuple(np.add.outer(centres, frame).ravel()), ceiling=BOUND)


def airy(rng: Generator, limits: Limits) -> Line:
    """w = |t| on either half line. The levels are the negated zeros of Ai, or of Ai′ at a Neumann wall."""
    alpha = pick(rng, (DIRICHLET, NEUMANN))

    def formula(count: int) -> Levels:
        return airy_levels(alpha, count)

    right = Line(0, INF, np.positive, walls=(alpha, DIRICHLET), formula=formula)
    left = Line(-INF, 0, np.negative, walls=(DIRICHLET, alpha), formula=formula)
    return pick(rng, (right, left))


def airy_levels(alpha: float, count: int) -> Levels:
    """SciPy's zeros are good to about 1e-12, so they get one step of Newton's method."""
    zeros, extrema, _, _ = special.ai_zeros(count)
    z = zeros if alpha == DIRICHLET else extrema
    ai, slope, _, _ = special.airy(z)
    step = ai / slope if alpha == DIRICHLET else slope / (z * ai)
    return closed_form(step - z, rounding=SPECIAL_ROUNDING)


def coulomb(rng: Generator, limits: Limits) -> Line:
    """w = l(l + 1)/t² − 2/t on the half line, with the levels −1/(n + l + 1)²."""
    ell = pick(rng, (0, 1, 2, rng.uniform(0, 3)))
    levels = closed_form(-1 / (np.arange(10) + ell + 1) ** 2, BOUND)
    return Line(0, INF, lambda t: (ell * (ell + 1) / t - 2) / t, formula=lambda count: levels, pinned=True)


def laguerre(rng: Generator, limits: Limits) -> Line:
    """w = l(l + 1)/t² + t² on the half line, with the levels 4n + 2l + 3."""
    ell = pick(rng, (1, 2, rng.uniform(0, 5)))

    def formula(count: int) -> Levels:
        return closed_form(4 * np.arange(count) + 2 * ell + 3)

    return Line(0, INF, lambda t: ell * (ell + 1) / t**2 + t**2, formula=formula, pinned=True)


def surface(rng: Generator, limits: Limits) -> Line:
    """An exponential well beside any wall."""
    depth = log_uniform(rng, 4, 1e3)
    return Line(0, INF, lambda t: -depth * np.exp(-t), walls=(some_wall(rng), DIRICHLET), ceiling=BOUND)


def lennard_jones(rng: Generator, limits: Limits) -> Line:
    """w = depth · (t⁻¹² − 2t⁻⁶) + l(l + 1)/t², up to a wall or on the half line."""
    depth, ell = log_uniform(rng, 200, 2e4), int(rng.integers(0, 5))
    upper = pick(rng, (INF, rng.uniform(3, 10)))

    def w(t: np.ndarray) -> np.ndarray:
        return depth * (t**-6.0 - 2) * t**-6.0 + ell * (ell + 1) / t**2

    return Line(0, upper, w, breaks=(0.4, 0.6, 0.8, 1, 1.4, 2), ceiling=BOUND, pinned=True)
