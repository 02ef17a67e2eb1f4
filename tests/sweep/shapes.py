"""Random polygons, disks, annuli, balls and shells."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ritzlib import Ball, Polygon
from tests.sweep import elements
from tests.sweep.chance import log_uniform, pick, signed, some_rotation, some_wall
from tests.sweep.galerkin import DIRICHLET, NEUMANN, Line
from tests.sweep.levels import Levels, closed_form, sums
from tests.sweep.model import Model
from tests.sweep.separable import radial

TRIANGLES = {
    "half square": [(0, 0), (1, 0), (0, 1)],
    "equilateral": [(0, 0), (1, 0), (0.5, math.sqrt(0.75))],
    "half equilateral": [(0, 0), (0.5, 0), (0.5, math.sqrt(0.75))],
}


def rectangle(rng: Generator) -> Model:
    """A turned rectangle, up to 100 times as long as wide, with any condition on each side."""
    width = log_uniform(rng, 0.01, 1)
    bottom, right, top, left = pick(rng, ([DIRICHLET] * 4, [some_wall(rng) for _ in range(4)]))
    lines = Line(walls=(left, right)), Line(0, width, walls=(bottom, top))

    def levels(count: int) -> Levels:
        return sums([line.levels(count) for line in lines], count)

    model = _polygon(rng, [(0, 0), (1, 0), (1, width), (0, width)], [bottom, right, top, left], levels)
    return replace(model, finest=width)


def triangle(rng: Generator) -> Model:
    """One of the three triangles whose modes are sums of plane waves."""
    name, alpha = pick(rng, list(TRIANGLES)), pick(rng, (DIRICHLET, NEUMANN))
    return _polygon(rng, TRIANGLES[name], [alpha] * 3, lambda count: triangle_levels(name, alpha, count))


def triangle_levels(name: str, alpha: float, count: int) -> Levels:
    """π²(m² + n²) on the square, and Lamé's 16π²(m² + mn + n²)/9. A half keeps the odd modes, or the even ones."""
    first = 1 if alpha == DIRICHLET else 0
    m, n = first + np.indices((count + 1, count + 1))
    form = m**2 + n**2 if name == "half square" else 16 / 9 * (m**2 + m * n + n**2)
    kept = form.ravel() if name == "equilateral" else form[m >= n + first]
    return closed_form(math.pi**2 * kept).lowest(count)


def regular(rng: Generator) -> Model:
    """A regular polygon of 5 to 100 sides."""
    sides, alpha = round(log_uniform(rng, 5, 100)), pick(rng, (DIRICHLET, DIRICHLET, NEUMANN))
    vertices = _polar(np.ones(sides), 2 * math.pi * np.arange(sides) / sides)
    return _polygon(rng, vertices, [alpha] * sides, lambda count: elements.regular(sides, alpha == DIRICHLET, count))


def irregular(rng: Generator) -> Model:
    """A polygon of 4 to 9 sides, often not convex, with Dirichlet walls, Neumann walls, or both."""
    sides = int(rng.integers(4, 10))
    angles = 2 * math.pi * (np.arange(sides) + rng.uniform(-0.25, 0.25, sides)) / sides
    vertices = _polar(rng.uniform(0.45, 1, sides), angles)
    dirichlet = rng.random(sides) < pick(rng, (1, 1, 0, 0.5))
    alphas = np.where(dirichlet, DIRICHLET, NEUMANN)
    return _polygon(rng, vertices, alphas, lambda count: elements.star_shaped(vertices, dirichlet, count))


def round_shape(rng: Generator) -> Model:
    """A disk or a ball, with or without a hole. Half have a coefficient that varies with r, a few of them by a jump."""
    dim = pick(rng, (2, 2, 3))
    hole = pick(rng, (0, 0, 0, log_uniform(rng, 0.01, 0.5), rng.uniform(0.5, 0.95)))
    inner, outer = some_wall(rng), some_wall(rng)
    height, contrast, edge = signed(rng, 3, 300), log_uniform(rng, 1.5, 100), hole + (1 - hole) * rng.uniform(0.2, 0.8)
    plain = Line(hole, 1, walls=(inner, outer))
    varied = (
        replace(plain, w=lambda r: height * r**2),
        replace(plain, rho=lambda r: contrast ** (r**2)),
        replace(plain, A=lambda r: contrast ** (r**2)),
        replace(plain, w=lambda r: height * (r < edge), breaks=(edge,)),
    )
    line = pick(rng, (plain, pick(rng, varied)))
    model = radial(line, dim, lambda origin, length: Ball(dim, length, origin, length * hole))
    return replace(model, walls={"outer": outer, "inner": inner} if hole else {"outer": outer}, finest=1 - hole)


def _polar(radii: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _polygon(rng: Generator, vertices: Any, alphas: Any, levels: Callable[[int], Levels]) -> Model:
    """The Laplacian on a polygon that is mostly turned or mirrored, with one α for each side."""
    turned = np.array(vertices) @ pick(rng, (np.eye(2), some_rotation(rng, 2), some_rotation(rng, 2)))
    return Model(2, lambda origin, length: Polygon(origin + length * turned), levels, walls=dict(enumerate(alphas)))
