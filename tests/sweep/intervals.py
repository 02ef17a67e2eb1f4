"""Random problems on the unit interval: smooth, rough, narrow, steep or singular."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from tests.sweep.chance import log_uniform, pick, signed, some_wall, some_walls
from tests.sweep.galerkin import DIRICHLET, NEUMANN, PERIODIC, Line, at
from tests.sweep.levels import Levels, closed_form

Function = Callable[[np.ndarray], np.ndarray]
CONTRAST = 1e4  # the largest ratio between two values of A, or of ρ
SPECIAL_ROUNDING = 1e-13  # of a root of one of SciPy's special functions


class Limits(NamedTuple):
    """The `narrowest` feature, the most `pieces`, and whether A and ρ may vary (`weights`)."""

    narrowest: float
    pieces: int
    weights: bool


ALONE = Limits(1e-4, 40, weights=True)
LAYERED = Limits(1e-2, 6, weights=True)
AS_AXIS = Limits(1e-2, 6, weights=False)  # a sum of lines separates only if A = ρ = 1


def constant(rng: Generator, limits: Limits) -> Line:
    """No coefficient varies."""
    return Line(walls=some_walls(rng))


def mathieu(rng: Generator, limits: Limits) -> Line:
    """A lattice of one to six periods, whose levels come in close pairs or bands."""
    periods = int(rng.integers(1, 7))
    depth = signed(rng, 0.1, 50) * 2 * (math.pi * periods) ** 2
    walls = pick(rng, (PERIODIC, some_walls(rng)))
    return Line(w=lambda t: depth * np.cos(2 * math.pi * periods * t), walls=walls)


def smooth(rng: Generator, limits: Limits) -> Line:
    """A few random waves."""

    def profile() -> Function:
        wavenumbers = rng.uniform(0, log_uniform(rng, 3, 40), 4)
        phases = rng.uniform(0, 2 * math.pi, 4)
        return lambda t: (1 + np.cos(np.multiply.outer(t, wavenumbers) + phases).mean(-1)) / 2

    return _from_profiles(rng, limits, profile, ())


def steps(rng: Generator, limits: Limits) -> Line:
    """Piecewise constant coefficients: random pieces, or two materials in turn on equal pieces."""
    in_turn = rng.random() < 0.3
    knots = _knots(rng, limits, equal=in_turn)

    def profile() -> Function:
        pieces = np.arange(len(knots) - 1)
        heights = (pieces + rng.integers(2)) % 2.0 if in_turn else rng.random(len(pieces))
        return lambda t: heights[np.searchsorted(knots[1:-1], t)]

    return _from_profiles(rng, limits, profile, tuple(knots))


def kinks(rng: Generator, limits: Limits) -> Line:
    """Coefficients interpolated from a table."""
    knots = _knots(rng, limits, equal=rng.random() < 0.3)

    def profile() -> Function:
        heights = rng.random(len(knots))
        return lambda t: np.interp(t, knots, heights)

    return _from_profiles(rng, limits, profile, tuple(knots))


def cusp(rng: Generator, limits: Limits) -> Line:
    """w or ρ holds |t − c|^p."""
    c, p = pick(rng, (0.5, rng.uniform(0.05, 0.95))), pick(rng, (0.5, rng.uniform(0.25, 1.8)))
    height = signed(rng, 10, 1e4)
    line = Line(walls=some_walls(rng), cusps=(c,))
    if limits.weights and rng.random() < 0.25:
        return replace(line, rho=lambda t: 1 + abs(height) / 100 * abs(t - c) ** p)
    return replace(line, w=lambda t: height * abs(t - c) ** p)


def narrow(rng: Generator, limits: Limits) -> Line:
    """One narrow feature or a comb of them: barriers or wells in w, beads in ρ, or cracks in A."""
    width = log_uniform(rng, limits.narrowest, 3e-2)
    teeth = int(rng.integers(2, min(limits.pieces, 8) + 1))
    centres = pick(rng, (rng.uniform(0.05, 0.95, 1), rng.uniform(0.05, 0.95, 2), np.arange(1, teeth) / teeth))
    shape, frame = pick(rng, _BUMPS)
    offsets = [width * s for s in frame if abs(width * s) < 0.2]  # further out, ordinary cells resolve a tail
    breaks = tuple(np.add.outer(centres, offsets).ravel())
    strength = log_uniform(rng, 0.01, 10)
    contrast = min(strength / width, CONTRAST)
    height = pick(rng, (-10, 10)) * strength / width
    slope = pick(rng, (0, signed(rng, 1, 100)))

    def bumps(t: np.ndarray) -> np.ndarray:
        return shape(np.subtract.outer(t, centres) / width).sum(-1)

    line = Line(walls=some_walls(rng), breaks=breaks)
    in_w = replace(line, w=lambda t: height * bumps(t) + slope * t)
    in_rho = replace(line, rho=lambda t: 1 + contrast * bumps(t))
    in_A = replace(line, A=lambda t: 1 / (1 + contrast * bumps(t)))
    return pick(rng, (in_w, in_w, in_rho, in_A)) if limits.weights else in_w


# Each has a width near 1, and comes with the points that frame it.
_BUMPS: list[tuple[Function, tuple[float, ...]]] = [
    (lambda s: 1.0 * (abs(s) < 0.5), (-0.5, 0.5)),
    (lambda s: np.maximum(1 - abs(s), 0), (-1, 0, 1)),
    (lambda s: np.exp(-(s**2)), (-6, -2, 0, 2, 6)),
    (lambda s: 1 / (1 + s**2), (-256, -16, -1, 0, 1, 16, 256)),
]


def steep(rng: Generator, limits: Limits) -> Line:
    """A well between walls of up to 1e6 that are sheer, smoothed, or a high power."""
    left, right = rng.uniform(0.05, 0.35), rng.uniform(0.65, 0.95)
    height = pick(rng, (1e6, log_uniform(rng, 1e3, 1e6)))
    width = log_uniform(rng, max(limits.narrowest, 1e-3), 3e-2)
    power = 2 * int(rng.integers(3, 16))

    def sheer(t: np.ndarray) -> np.ndarray:
        return height * ((t < left) | (t > right))

    def smoothed(t: np.ndarray) -> np.ndarray:
        return height * (special.expit((left - t) / width) + special.expit((t - right) / width))

    framed = np.add.outer([left, right], width * np.array([-16, -4, 0, 4, 16])).ravel()
    lines = (
        Line(w=sheer, breaks=(left, right)),
        Line(w=smoothed, breaks=tuple(framed)),
        Line(w=lambda t: height * (2 * t - 1) ** power),
    )
    return replace(pick(rng, lines), walls=some_walls(rng))


def bessel(rng: Generator, limits: Limits) -> Line:
    """Bessel's equation of order ν, with A = ρ = t or in Liouville's form. The levels are the squared zeros of J_ν."""
    nu = pick(rng, (float(rng.integers(1, 4)), rng.uniform(0.3, 4)))

    def of_order(order: float, **coefficients: Any) -> Line:
        return Line(**coefficients, formula=lambda count: bessel_levels(order, count), pinned=True)

    lines = (
        of_order(nu, w=lambda t: (nu**2 - 0.25) / t**2),
        of_order(nu, w=lambda t: nu**2 / t, A=lambda t: t, rho=lambda t: t),
        of_order(0, A=lambda t: t, rho=lambda t: t, walls=(NEUMANN, DIRICHLET)),
    )
    return pick(rng, lines)


def bessel_levels(nu: float, count: int) -> Levels:
    """The squared zeros of J_ν. They lie beyond ν, more than 3 apart, and the n-th is below (n + ν/2)π."""
    z = np.arange(nu + 1, (count + nu / 2 + 1) * math.pi)
    changes = np.flatnonzero(np.diff(np.sign(special.jv(nu, z))))[:count]
    zeros = [optimize.brentq(lambda s: special.jv(nu, s), z[i], z[i + 1], xtol=1e-15) for i in changes]
    return closed_form(np.square(zeros), rounding=SPECIAL_ROUNDING)


def jacobi(rng: Generator, limits: Limits) -> Line:
    """ρ = t^a (1 − t)^b and A = t(1 − t)ρ vanish at the ends. The modes are polynomials, with λ = n(n + a + b + 1)."""
    a, b = pick(rng, (np.zeros(2), rng.uniform(0, 3, 2)))
    return Line(
        A=lambda t: t ** (a + 1) * (1 - t) ** (b + 1),
        rho=lambda t: t**a * (1 - t) ** b,
        walls=(NEUMANN, NEUMANN),
        formula=lambda count: closed_form([n * (n + a + b + 1) for n in range(count)]),
        pinned=True,
    )


def pole(rng: Generator, limits: Limits) -> Line:
    """w = c/t^p at a Dirichlet end, with p ≤ 1.3."""
    c, p = signed(rng, 1, 100), pick(rng, (1.0, rng.uniform(0.3, 1.3)))
    return Line(w=lambda t: c / t**p, walls=(DIRICHLET, some_wall(rng)), cusps=(0,), pinned=True)


def _knots(rng: Generator, limits: Limits, equal: bool) -> np.ndarray:
    """The ends of 2 or more pieces, from 0 to 1. None is shorter than the narrowest feature."""
    pieces = round(log_uniform(rng, 2, limits.pieces))
    shares = np.full(pieces, 1 / pieces) if equal else rng.dirichlet(np.ones(pieces))
    lengths = limits.narrowest + (1 - pieces * limits.narrowest) * shares
    return np.r_[0, lengths.cumsum()[:-1], 1]


def _from_profiles(rng: Generator, limits: Limits, profile: Callable[[], Function], breaks: tuple) -> Line:
    """Some of w, A and ρ follow their own random profile, which has values between 0 and 1."""

    def weight() -> Function:
        contrast, f = log_uniform(rng, 1.5, CONTRAST), profile()
        return lambda t: contrast ** f(t)

    height, f = signed(rng, 3, 1e4), profile()
    coefficients: dict[str, Any] = {"w": lambda t: height * f(t), "A": weight(), "rho": weight()}
    varied = pick(rng, (["w"], ["w"], ["A"], ["rho"], ["A", "rho"], ["w", "A", "rho"])) if limits.weights else ["w"]
    line = Line(**{name: coefficients[name] for name in varied}, walls=some_walls(rng), breaks=breaks)
    if line.walls is PERIODIC:
        return line
    # α is in units of A, so that a Robin wall matters whatever the material beside it.
    left, right = line.walls * at(line.A, np.array([0.0, 1.0]))
    return replace(line, walls=(left, right))
