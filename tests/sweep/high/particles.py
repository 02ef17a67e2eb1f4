"""Interacting particles in a harmonic trap."""

import math

import numpy as np
from numpy.random import Generator

from ritzlib import Particles
from tests.sweep import separable
from tests.sweep.chance import log_uniform, pick, signed
from tests.sweep.galerkin import Line
from tests.sweep.high.regions import ordering, place_region
from tests.sweep.intervals import Function
from tests.sweep.levels import Levels, closed_form, sums
from tests.sweep.model import Model
from tests.sweep.unbounded import INF

MARGIN = 6  # a wall this far beyond the ground state's turning point moves none of the low levels
WALL_EFFECT = 1e-12  # relative; a bound on that


def hooke(rng: Generator, dim: int) -> Model:
    """A `pair` in a plane or in space, with a Coulomb, soft Coulomb or Gaussian interaction."""
    charge, height = log_uniform(rng, 0.5, 5), signed(rng, 2, 10)
    interactions: list[Function] = [
        lambda r: charge / r,
        lambda r: charge / r,
        lambda r: charge / np.sqrt(r**2 + 0.25),
        lambda r: height * np.exp(-(r**2)),
    ]
    return pair(pick(rng, interactions), dim)


def pair(v: Function, dim: int) -> Model:
    """w = ‖x‖² + v(r₁₂). The centre is an oscillator, and (x₁ − x₂)/√2 moves in a central potential."""
    each = dim // 2

    def w(x: np.ndarray) -> np.ndarray:
        return (x**2).sum(1) + v(np.linalg.norm(x[:, :each] - x[:, each:], axis=1))

    def levels(count: int) -> Levels:
        centre = closed_form(2 * np.arange(count) + 1)
        separation = separable.radial_levels(Line(0, INF, lambda r: r**2 + v(math.sqrt(2) * r)), each, count)
        return sums([centre] * each + [separation], count)

    return Model(dim, lambda origin, length: Particles(2, each), levels, w, pinned=True)


def calogero(rng: Generator, dim: int) -> Model:
    """Particles `in_order`: free fermions, or with a repulsion."""
    return in_order(pick(rng, (1.0, 2.0, rng.uniform(2, 3))), dim)


def in_order(g: float, dim: int) -> Model:
    """d particles in order on a line, with w = ‖x‖² + 2g(g − 1) Σ 1/(x_i − x_j)². A far sphere closes the region.

    The ground state is Π (x_j − x_i)^g exp(−‖x‖²/2). Each symmetric polynomial of degree n adds 2n to its level.
    """
    ground = dim + g * dim * (dim - 1)
    radius = math.sqrt(ground) + MARGIN
    i, j = np.triu_indices(dim, 1)

    def w(x: np.ndarray) -> np.ndarray:
        trap = (x**2).sum(1)
        return trap if g == 1 else trap + 2 * g * (g - 1) * (1 / (x[:, i] - x[:, j]) ** 2).sum(1)

    def levels(count: int) -> Levels:
        power_sums = [closed_form(2 * degree * np.arange(count)) for degree in range(1, dim + 1)]
        return sums([closed_form([ground], rounding=WALL_EFFECT), *power_sums], count)

    walls = [*ordering(dim), lambda t: radius**2 - t.square().sum(1)]
    return Model(dim, place_region(walls, np.full(dim, -radius), np.full(dim, radius)), levels, w, pinned=True)
