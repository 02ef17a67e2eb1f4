"""Problems on boxes and on all of space that separate into lines: sums, layers, and radial equations."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from ritzlib import Box, Space
from ritzlib.problem.domain import Domain
from tests.sweep import intervals, unbounded
from tests.sweep.chance import log_uniform, pick, some_rotation
from tests.sweep.galerkin import DIRICHLET, NEUMANN, PERIODIC, Coefficient, Line, at
from tests.sweep.intervals import AS_AXIS, LAYERED
from tests.sweep.levels import Levels, closed_form, sums, union
from tests.sweep.model import Model, Place
from tests.sweep.unbounded import BOUND, INF

ROUGH = (intervals.steps, intervals.kinks, intervals.narrow)
BOUNDED_AXES = (intervals.smooth, intervals.smooth, intervals.mathieu, intervals.cusp, intervals.steep, *ROUGH)
OPEN_AXES = (unbounded.oscillator, unbounded.anharmonic, unbounded.double_well, unbounded.poschl_teller)


def single(line: Line) -> Model:
    """A line, as a problem in one dimension."""
    w, A, rho = (composed(c, lambda t: t[:, 0]) for c in (line.w, line.A, line.rho))
    return Model(
        1, place_box([line], [1]), line.levels, w, A, rho, side_conditions([line], [1]), line.finest, line.pinned
    )


def box(rng: Generator, dim: int) -> Model:
    """A sum of lines on a box that may be thin, or have one infinite side. Some have no potential at all."""
    makers = pick(rng, ((intervals.constant,), BOUNDED_AXES, (intervals.constant, unbounded.airy, *BOUNDED_AXES)))
    lines = [pick(rng, makers)(rng, AS_AXIS) for _ in range(dim)]
    sides = np.array([pick(rng, (1, 1, log_uniform(rng, 0.3, 3), log_uniform(rng, 0.01, 1))) for _ in lines], float)
    A = pick(rng, (np.ones(dim), np.ones(dim), 10 ** rng.uniform(-1, 1, dim)))
    model = summed(lines, A / sides**2, np.diag(1 / sides), place_box(lines, sides))
    return replace(model, A=A, walls=side_conditions(lines, A / sides), finest=model.finest * min(sides.min(), 1))


def rotated(rng: Generator, dim: int) -> Model:
    """A sum of wells along oblique axes on all of space. In t = xT, the diffusion TᵀAT is diagonal."""
    lines = [pick(rng, (*OPEN_AXES, unbounded.morse))(rng, AS_AXIS) for _ in range(dim)]
    widths = 10 ** rng.uniform(-0.3, 0.3, dim)
    T = pick(rng, (np.eye(dim), some_rotation(rng, dim), some_rotation(rng, dim))) / widths
    if rng.random() < 0.75:
        return summed(lines, widths**-2, T, place_space)
    return replace(summed(lines, np.ones(dim), T, place_space), A=np.linalg.inv(T @ T.T))


def layers(rng: Generator, dim: int) -> Model:
    """w, A and ρ vary along one axis."""
    return layered(rng, pick(rng, (intervals.steps, intervals.smooth, *ROUGH))(rng, LAYERED), dim)


def layered(rng: Generator, line: Line, dim: int) -> Model:
    """The line along a random axis of a box. A wave of level μ across it adds μA to the line's w."""
    across = [_waves(rng) for _ in range(dim - 1)]
    axis = int(rng.integers(dim))
    lines = [*across[:axis], line, *across[axis:]]

    def with_wave(mu: float) -> Line:
        return replace(line, w=lambda t: at(line.w, t) + mu * at(line.A, t))

    def sectors(count: int) -> Iterator[tuple[Levels, int]]:
        waves = sums([other.levels(count) for other in across], count)
        for mu, copies in zip(*np.unique(waves.values, return_counts=True)):
            yield with_wave(mu).levels(count), copies

    w, A, rho = (composed(c, lambda t: t[:, axis]) for c in (line.w, line.A, line.rho))
    ones = np.ones(dim)
    return Model(
        dim,
        place_box(lines, ones),
        lambda n: union(sectors(n), n),
        w,
        A,
        rho,
        side_conditions(lines, ones),
        line.finest,
    )


def central(rng: Generator, dim: int) -> Model:
    """A potential of r on all of space: Woods–Saxon, Gaussian, a ring, a round well with a jump, or Coulomb's."""
    depth, skin, b = log_uniform(rng, 15, 150), rng.uniform(0.05, 0.3), rng.uniform(0, 6)
    lines = (
        Line(0, INF, lambda r: -depth * special.expit((1 - r) / skin), breaks=(0.5, 1, 1.5), ceiling=BOUND),
        Line(0, INF, lambda r: -depth * np.exp(-(r**2)), ceiling=BOUND),
        Line(0, INF, lambda r: r**4 - b * r**2),
        Line(0, INF, lambda r: -depth * (r < 1), breaks=(1,), ceiling=BOUND),
        Line(0, INF, lambda r: -2 / r, ceiling=BOUND, pinned=True),
    )
    return radial(pick(rng, lines), dim, place_space)


def radial(line: Line, dim: int, place: Place) -> Model:
    """The line's coefficients as functions of r = ‖x‖, in two or three dimensions."""
    w, A, rho = (composed(c, lambda t: np.linalg.norm(t, axis=1)) for c in (line.w, line.A, line.rho))
    return Model(dim, place, lambda n: radial_levels(line, dim, n), w, A, rho, finest=line.finest, pinned=line.pinned)


def radial_levels(line: Line, dim: int, count: int) -> Levels:
    """A harmonic of degree l adds l(l + d − 2)A/r² to w, and every term has the weight r^(d−1)."""
    assert line.walls is not PERIODIC
    inner, outer = line.walls

    def sector(ell: int) -> tuple[Levels, int]:
        at_centre = NEUMANN if ell == 0 else DIRICHLET
        weighted = replace(
            line,
            w=lambda r: (at(line.w, r) + ell * (ell + dim - 2) * at(line.A, r) / r**2) * r ** (dim - 1),
            A=lambda r: at(line.A, r) * r ** (dim - 1),
            rho=lambda r: at(line.rho, r) * r ** (dim - 1),
            walls=(inner * line.lower ** (dim - 1) if line.lower else at_centre, outer * line.upper ** (dim - 1)),
        )
        return weighted.levels(count), 2 * ell + 1 if dim == 3 else min(ell + 1, 2)

    return union(map(sector, itertools.count()), count)


def _waves(rng: Generator) -> Line:
    """An axis without coefficients. Its levels are (mπ/L)², where m goes up in steps that the walls decide."""
    length = log_uniform(rng, 0.2, 3)
    options: list[tuple[Any, Callable[[np.ndarray], np.ndarray]]] = [
        ((DIRICHLET, DIRICHLET), lambda n: n + 1),
        ((NEUMANN, NEUMANN), lambda n: n),
        ((DIRICHLET, NEUMANN), lambda n: n + 0.5),
        (PERIODIC, lambda n: n + n % 2),
    ]
    walls, m = pick(rng, options)
    return Line(0, length, walls=walls, formula=lambda n: closed_form((m(np.arange(n)) * math.pi / length) ** 2))


def summed(lines: Sequence[Line], weights: np.ndarray, T: np.ndarray, place: Place) -> Model:
    """Σ weight_i · (−∂²/∂t_i² + w_i(t_i)), where t = xT. The caller sets the diffusion that this needs."""

    def w(x: np.ndarray) -> np.ndarray:
        return weights @ np.array([at(line.w, t) for line, t in zip(lines, (x @ T).T)])

    def levels(count: int) -> Levels:
        return sums([line.levels(count).times(weight) for line, weight in zip(lines, weights)], count)

    varies = any(callable(line.w) for line in lines)
    return Model(len(lines), place, levels, w if varies else 0.0, finest=min(line.finest for line in lines))


def composed(coefficient: Coefficient, variable: Callable[[np.ndarray], np.ndarray]) -> Coefficient:
    """A line's coefficient as a function of points (n, d), through one variable of them."""
    return (lambda t: coefficient(variable(t))) if callable(coefficient) else coefficient


def place_space(origin: np.ndarray, length: float) -> Domain:
    """All of space, which no change of units moves."""
    return Space(len(origin))


def place_box(lines: Sequence[Line], stretches: Any) -> Place:
    """The product of the lines' intervals, each stretched by its own factor."""
    lower = stretches * np.array([line.lower for line in lines], float)
    upper = stretches * np.array([line.upper for line in lines], float)
    if np.isinf([lower, upper]).all():
        return place_space
    return lambda origin, length: Box(origin + length * lower, origin + length * upper)


def side_conditions(lines: Sequence[Line], units: Any) -> dict[Any, float | None]:
    """α for each side of the box, times its axis's unit. Dirichlet sides, and so infinite ones, need no mention."""
    walls: dict[Any, float | None] = {}
    for axis, (line, unit) in enumerate(zip(lines, units)):
        for end, alpha in zip(("lower", "upper"), line.walls or (None, None)):
            if alpha != DIRICHLET:
                walls[axis, end] = None if alpha is None else alpha * unit
    return walls
