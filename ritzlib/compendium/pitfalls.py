"""Low-dimensional problems of the kinds on which eigen-solvers go wrong, for notebook 10."""

from collections.abc import Callable, Sequence
from math import pi
from typing import Any

import numpy as np
import torch
from scipy import optimize, special

from ritzlib import Ball, Box, Problem, Robin, Space
from ritzlib.compendium import cases, exact
from ritzlib.compendium.cases import Case

__all__ = ["KNOWN"]

n = np.arange(1, 5)  # the quantum numbers of the four lowest levels

_SCAN_START = 1e-3  # the matching conditions are trivially met or singular at zero
_SCAN_POINTS = 4000  # fine enough that no step holds two roots


def line(lower: float | None, upper: float | None, w: Callable | None = None, **more: Any) -> Problem:
    """A problem with the potential w(t) on an interval, or on the whole line if its ends are None."""
    domain = Space(1) if lower is None or upper is None else Box([lower], [upper])
    if w is None:
        return Problem(domain, **more)
    return Problem(domain, lambda x: w(x[:, 0]), **more)


def roots(f: Callable, upper: float, count: int) -> np.ndarray:
    """The first ``count`` points between zero and ``upper`` at which f changes sign."""
    t = np.linspace(_SCAN_START, upper, _SCAN_POINTS)
    signs = np.sign(f(t))
    changes = np.flatnonzero(np.diff(signs))[:count]
    return np.array([optimize.brentq(f, t[i], t[i + 1], xtol=1e-14) for i in changes])


def annulus(m: int, r: float = 0.5) -> float:
    """The lowest Dirichlet wavenumber √λ of angular order m between the radii r and 1."""

    def cross_product(z: np.ndarray) -> np.ndarray:
        return special.jv(m, z) * special.yv(m, z * r) - special.jv(m, z * r) * special.yv(m, z)

    return roots(cross_product, upper=9, count=1)[0]


def mixed_sides() -> Case:
    """A square of side 2. Each axis has one Dirichlet side and one Robin side."""

    def levels(alpha: float) -> np.ndarray:
        return roots(lambda z: z * np.cos(2 * z) + alpha * np.sin(2 * z), upper=9, count=3) ** 2

    boundary = {(0, "upper"): Robin(0.5), (1, "upper"): Robin(1)}
    return Case(Problem(Box([-1, -1], [1, 1]), boundary=boundary), cases.level_sums([levels(0.5), levels(1)], 3))


def jump(a: float = 1.38**0.5, b: float = 20) -> Case:
    """The diffusion jumps from a² to b² in the middle of the unit interval, where u and Au′ are continuous."""

    def mismatch(z: np.ndarray) -> np.ndarray:
        left_phase = z / a / 2
        right_phase = z / b / 2
        return a * np.cos(left_phase) * np.sin(right_phase) + b * np.sin(left_phase) * np.cos(right_phase)

    problem = line(0, 1, diffusion=lambda x: np.where(x[:, 0] < 0.5, a * a, b * b))
    return Case(problem, roots(mismatch, upper=20, count=2) ** 2)


def layer() -> Case:
    """On the whole line, w jumps from 0 to 13 and A from 1 to 0.7 at t = ±1."""
    barrier = 13

    def mismatch(q: np.ndarray) -> np.ndarray:
        flux_outside = np.sqrt(0.7 * (barrier - q**2))
        return np.sin(2 * q - 2 * np.arctan2(flux_outside, q))

    def outside(x: np.ndarray) -> np.ndarray:
        return 1.0 * (abs(x) > 1)

    problem = line(None, None, lambda t: barrier * outside(t), diffusion=lambda x: 1 - 0.3 * outside(x[:, 0]))
    wavenumbers = roots(mismatch, upper=3.6, count=3)  # a bound state has q < √13
    return Case(problem, wavenumbers**2)


def narrow_well() -> Case:
    """A deep square well that fills one part in 200 of the interval [−1, 1]."""
    depth = 1e4
    half_width = 0.005

    def mismatch(q: np.ndarray) -> np.ndarray:
        kappa = np.sqrt(depth - q**2)
        return q * np.tan(half_width * q) - kappa / np.tanh((1 - half_width) * kappa)

    problem = line(-1, 1, lambda t: -depth * (abs(t) < half_width))
    wavenumbers = roots(mismatch, upper=99, count=1)  # a bound state has q < √depth
    return Case(problem, wavenumbers**2 - depth)


def _electron_in_a_nanometre() -> Case:
    """Numbers far from 1: the length is in metres and the energies are in joules."""
    diffusion = 6.1e-39  # ħ²/2m
    length = 1e-9
    return Case(line(0, length, diffusion=diffusion), diffusion * n**2 * pi**2 / length**2)


def _circle(k: int) -> Case:
    """The levels 0, 1, 1, 4, 4, …, so that an even k cuts a pair in two."""
    wavenumbers = np.arange(1, k + 1) // 2
    return Case(line(0, 2 * pi, boundary="periodic"), wavenumbers**2)


def _neumann_disk() -> Case:
    """The constant mode, then the pairs of angular orders 1 and 2."""
    excited = [special.jnp_zeros(m, 1)[0] ** 2 for m in (1, 1, 2, 2)]
    return Case(Problem(Ball(2), boundary="neumann"), np.array([0, *excited]))


def _disk_with_hole(radius: float, orders: Sequence[int]) -> Case:
    """The unit disk with a hole. ``orders`` lists the angular order of each of the lowest modes."""
    return Case(Problem(Ball(2, inner_radius=radius)), np.array([annulus(m, radius) for m in orders]) ** 2)


def _tunnelling() -> Case:
    """Two deep wells, whose levels come in nearly equal pairs."""

    def well(t: np.ndarray) -> np.ndarray:
        return t**4 - 10 * t**2

    levels, _ = exact.interval(well, -6, 6)  # the modes are negligible beyond these ends
    return Case(line(None, None, well), levels[:4])


def _well_in_a_polygon() -> Case:
    """An oscillator of frequency 200, so narrow that its modes do not feel the walls."""
    domain = cases.POLYGONS["L-shape"].problem.domain
    return Case(Problem(domain, lambda x: 4e4 * (x - 0.5).square().sum(1)), np.array([400, 800, 800]))


# The Pöschl–Teller well −u″/2 − l(l + 1)/2 · sech²(t) u with l = 5, whose levels are −(l − j)²/2.
SECH = line(None, None, lambda t: -15 / torch.cosh(t) ** 2, diffusion=0.5)
#: A `Case` for each kind. With default settings each is solved to eight digits.
KNOWN = {
    "zero function": Case(line(0, 1, diffusion=0.5), n**2 * pi**2 / 2),
    "negative spectrum": Case(SECH, -((5 - np.arange(5)) ** 2) / 2),
    "SI units": _electron_in_a_nanometre(),
    "shifted": Case(line(990, 1010, lambda t: (t - 1000) ** 2), 2 * n - 1),
    "huge": Case(line(-300, 300, lambda t: t**2), 2 * n - 1),
    **{f"copies {k}": _circle(k) for k in range(1, 8)},
    "zero eigenvalue": _neumann_disk(),
    "density": Case(line(0, 3, density=4), n**2 * pi**2 / 36),
    "mixed sides": mixed_sides(),
    "negative Robin": Case(line(0, 1, boundary=Robin(-3)), exact.box(Box([0], [1]), 4, alpha=-3)),
    "hole": _disk_with_hole(0.5, orders=(0, 1, 1, 2, 2)),
    "thin": Case(Problem(Box([0, 0], [1, 0.01])), pi**2 * (n**2 + 1e4)),
    "tunnelling": _tunnelling(),
    "Mathieu": Case(line(0, pi, lambda t: 2 * np.cos(2 * t)), special.mathieu_b(n, 1)),
    "jump": jump(),
    "layer": layer(),
    "narrow well": narrow_well(),
    "variable A and ρ": cases.weighted_cube(2, 6),
    "torus": cases.periodic(2, 6),
    "anharmonic": cases.anharmonic(2, 6),
    "3-D cube": cases.cube(3, 4),
    "two deep wells": cases.double_well(2, 4, depth=10),
    "long tails": Case(Problem(Space(2), lambda x: -12 * (x.cosh() ** -2).sum(1)), np.array([-18, -13, -13])),
    "well in a polygon": _well_in_a_polygon(),
    "small hole": _disk_with_hole(0.01, orders=(0, 1, 1)),
    "vanishing diffusion": Case(line(-1, 1, diffusion=lambda x: 1 - x[:, 0] ** 2, boundary="neumann"), n * (n - 1)),
}
