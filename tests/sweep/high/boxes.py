"""Sums of smooth lines on boxes: with every wall condition, with infinite sides, and with variable A and ρ."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tests.sweep import separable, unbounded
from tests.sweep.chance import log_uniform, pick, signed
from tests.sweep.galerkin import DIRICHLET, NEUMANN, PERIODIC, Line, Walls
from tests.sweep.high.wells import anharmonic_line
from tests.sweep.intervals import AS_AXIS, Function
from tests.sweep.levels import Levels, sums
from tests.sweep.model import Model
from tests.sweep.unbounded import INF


def box(rng: Generator, dim: int) -> Model:
    """All axes have the same walls, or each has its own. A fifth of the boxes have no potential."""
    shared, alike = _walls(rng), rng.random() < 0.5
    lines = [_interval(rng, shared if alike else _walls(rng)) for _ in range(dim)]
    if rng.random() < 0.2:
        lines = [replace(line, w=0.0) for line in lines]
    return _stretched(rng, lines)


def sine_box(rng: Generator, dim: int) -> Model:
    """w = h Σ sin(ωx_i) between Dirichlet walls. The sides differ a little, so the excited levels lie close."""
    height, wavenumber = signed(rng, 3, 10), rng.uniform(2, 4)
    lines = [Line(0, side, lambda t: height * np.sin(wavenumber * t)) for side in rng.uniform(1, 1.6, dim)]
    ones = np.ones(dim)
    return separable.summed(lines, ones, np.eye(dim), separable.place_box(lines, ones))


def open_box(rng: Generator, dim: int) -> Model:
    """At least one half line, among whole lines and intervals."""
    others = [pick(rng, (_half_line(rng), anharmonic_line(rng), _interval(rng, _walls(rng)))) for _ in range(dim - 1)]
    lines = [_half_line(rng), *others]
    return _stretched(rng, [lines[axis] for axis in rng.permutation(dim)])


def weighted(rng: Generator, dim: int) -> Model:
    """A and ρ differ and vary along one axis, or are equal and vary along all."""
    if rng.random() < 0.5:
        line = replace(_interval(rng, (some_wall(rng), some_wall(rng))), A=_weight(rng), rho=_weight(rng))
        return separable.layered(rng, line, dim)
    return _product_weight(rng, dim)


def some_wall(rng: Generator) -> float:
    """α: Dirichlet, Neumann, or Robin of either sign."""
    return pick(rng, (DIRICHLET, DIRICHLET, NEUMANN, log_uniform(rng, 0.3, 30), -log_uniform(rng, 0.2, 3)))


def _product_weight(rng: Generator, dim: int) -> Model:
    """A = ρ = Π p_i(x_i), so each axis has −(p u′)′ = λpu."""
    weights = [_weight(rng) for _ in range(dim)]
    ends = (DIRICHLET, NEUMANN)
    lines = [Line(A=p, rho=p, walls=(pick(rng, ends), pick(rng, ends))) for p in weights]

    def weight(x: np.ndarray) -> np.ndarray:
        return np.prod([p(t) for p, t in zip(weights, x.T)], axis=0)

    def levels(count: int) -> Levels:
        return sums([line.levels(count) for line in lines], count)

    ones = np.ones(dim)
    place, walls = separable.place_box(lines, ones), separable.side_conditions(lines, ones)
    return Model(dim, place, levels, A=weight, rho=weight, walls=walls)


def _stretched(rng: Generator, lines: Sequence[Line]) -> Model:
    """The sum of the lines, on sides and with diffusions that are equal or not."""
    dim = len(lines)
    sides = pick(rng, (np.ones(dim), 2 ** rng.uniform(-1, 1, dim)))
    A = pick(rng, (np.ones(dim), np.ones(dim), 2 ** rng.uniform(-1, 1, dim)))
    model = separable.summed(lines, A / sides**2, np.diag(1 / sides), separable.place_box(lines, sides))
    return replace(model, A=A, walls=separable.side_conditions(lines, A / sides))


def _walls(rng: Generator) -> Walls:
    first, second = some_wall(rng), some_wall(rng)
    options: list[Walls] = [PERIODIC, (first, first), (first, first), (first, second)]
    return pick(rng, options)


def _interval(rng: Generator, walls: Walls) -> Line:
    """A wave of one or two periods, or between walls also a parabola."""
    height, wavenumber = signed(rng, 2, 60), 2 * math.pi * int(rng.integers(1, 3))
    centre = rng.random()
    wave = Line(w=lambda t: height * np.cos(wavenumber * (t - centre)), walls=walls)
    parabola = Line(w=lambda t: 2 * height * (t - centre) ** 2, walls=walls)
    return wave if walls is PERIODIC else pick(rng, (wave, parabola))


def _half_line(rng: Generator) -> Line:
    """A slope, or a parabola beside any wall."""
    centre = rng.uniform(-1, 2)
    parabola = Line(0, INF, lambda t: (t - centre) ** 2, walls=(some_wall(rng), DIRICHLET))
    return pick(rng, (parabola, unbounded.airy(rng, AS_AXIS)))


def _weight(rng: Generator) -> Function:
    """A smooth positive function, which varies by a factor of up to 7."""
    size, wavenumber, phase = rng.uniform(0.2, 1), rng.uniform(1, 6), rng.uniform(0, 2 * math.pi)
    return lambda t: np.exp(size * np.cos(wavenumber * t + phase))
