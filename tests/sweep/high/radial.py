"""Balls, shells and central potentials in four or more dimensions."""

import itertools
import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import special

from ritzlib import Ball
from tests.sweep.chance import log_uniform, pick, signed
from tests.sweep.galerkin import DIRICHLET, PERIODIC, Line, at
from tests.sweep.high.boxes import some_wall
from tests.sweep.levels import Levels, union
from tests.sweep.model import Model, Place
from tests.sweep.separable import composed, place_space
from tests.sweep.unbounded import BOUND, INF


def ball(rng: Generator, dim: int) -> Model:
    """A ball or a shell with any walls. Half have a w or a ρ that varies with r."""
    hole = pick(rng, (0, rng.uniform(0.2, 0.8)))
    inner, outer = some_wall(rng), some_wall(rng)
    height, contrast = signed(rng, 10, 200), log_uniform(rng, 1.5, 10)
    plain = Line(hole, 1, walls=(inner, outer))
    varied = replace(plain, w=lambda r: height * r**2), replace(plain, rho=lambda r: contrast ** (r**2))
    line = pick(rng, (plain, pick(rng, varied)))
    model = _model(line, dim, lambda origin, length: Ball(dim, length, origin, length * hole))
    return replace(model, walls={"outer": outer, "inner": inner} if hole else {"outer": outer}, finest=1 - hole)


def central(rng: Generator, dim: int) -> Model:
    """Woods–Saxon, Gaussian, a Mexican hat, a thin shell, or Coulomb's. The depths grow with the centrifugal term."""
    depth, skin = dim**2 * log_uniform(rng, 3, 10), rng.uniform(0.1, 0.3)
    b, radius = rng.uniform(2, 8), rng.uniform(3, 6)
    lines = (
        Line(0, INF, lambda r: -depth * special.expit((1 - r) / skin), breaks=(0.5, 1, 1.5), ceiling=BOUND),
        Line(0, INF, lambda r: -depth * np.exp(-(r**2)), ceiling=BOUND),
        Line(0, INF, lambda r: r**2 * (r**2 - b)),
        Line(0, INF, lambda r: b * (r - radius) ** 2, breaks=(radius,)),
        Line(0, INF, lambda r: (1 - dim) / r, ceiling=BOUND, pinned=True),
    )
    return _model(pick(rng, lines), dim, place_space)


def levels(line: Line, dim: int, count: int) -> Levels:
    """The levels of a line with A = 1 as a function of r.

    The weight r^(d−1) would spoil the matrices, so this solves for r^m u, with m = (d − 1)/2. A harmonic of degree l
    then adds (l + m)(l + m − 1)/r² to w, and each Robin constant changes by m/r.
    """
    assert line.walls is not PERIODIC
    m = (dim - 1) / 2
    inner, outer = line.walls
    walls = (inner + m / line.lower if line.lower else DIRICHLET, outer - m / line.upper)

    def sector(ell: int) -> tuple[Levels, int]:
        barrier = (ell + m) * (ell + m - 1)
        reduced = replace(line, w=lambda r: at(line.w, r) + barrier / r**2, walls=walls, cusps=(0,))
        harmonics = math.comb(dim + ell - 1, dim - 1) - math.comb(dim + ell - 3, dim - 1)
        return reduced.levels(count), min(harmonics, count)

    return union(map(sector, itertools.count()), count)


def _model(line: Line, dim: int, place: Place) -> Model:
    w, rho = (composed(c, lambda t: np.linalg.norm(t, axis=1)) for c in (line.w, line.rho))
    return Model(dim, place, lambda count: levels(line, dim, count), w, rho=rho, pinned=line.pinned)
