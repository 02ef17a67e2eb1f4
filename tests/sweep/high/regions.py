"""Regions with oblique or curved walls: simplices, products of ellipses and triangles, and separate balls."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor

from ritzlib import Ball, Region
from ritzlib.compendium import exact, spectra
from ritzlib.compendium.inseparable import fermion_sums
from ritzlib.numerics.tensors import like
from tests.sweep.chance import pick, signed, some_rotation
from tests.sweep.galerkin import DIRICHLET, Line
from tests.sweep.levels import Levels, closed_form, sums, union
from tests.sweep.model import Model, Place
from tests.sweep.shapes import TRIANGLES, triangle_levels

Wall = Callable[[Tensor], Tensor]

DEGREE, FINER_DEGREE = 16, 20  # of an ellipse's polynomials; the change between them is the uncertainty
ROUNDING = 1e-12


class Shape(NamedTuple):
    """A plane figure: its `walls`, the corners `lower` and `upper` (2,) of a box around it, and its `levels`."""

    walls: list[Wall]
    lower: np.ndarray
    upper: np.ndarray
    levels: Callable[[int], Levels]


def simplex(rng: Generator, dim: int) -> Model:
    """0 < x₁ < … < x_d < 1, with w = Σ v(x_i) or none. The modes are those of d fermions in v."""
    height, centre = pick(rng, (0, signed(rng, 30, 500))), rng.random()
    line = Line(w=lambda t: height * (t - centre) ** 2)

    def w(x: np.ndarray) -> np.ndarray:
        return height * ((x - centre) ** 2).sum(1)

    def levels(count: int) -> Levels:
        single = line.levels(dim + count - 1)
        return Levels(fermion_sums(single.values, dim, count), np.full(count, dim * single.trust.max()))

    walls = [lambda t: t[:, 0], *ordering(dim), lambda t: 1 - t[:, -1]]
    return Model(dim, place_region(walls, np.zeros(dim), np.ones(dim)), levels, w if height else 0.0)


def product(rng: Generator, dim: int) -> Model:
    """A turned ellipse or triangle in the plane of every two axes."""
    shapes = [pick(rng, (_ellipse, _triangle))(rng) for _ in range(dim // 2)]

    def in_plane(wall: Wall, plane: int) -> Wall:
        return lambda t: wall(t[:, 2 * plane : 2 * plane + 2])

    walls = [in_plane(wall, plane) for plane, shape in enumerate(shapes) for wall in shape.walls]
    lower, upper = np.hstack([(shape.lower, shape.upper) for shape in shapes])
    return Model(dim, place_region(walls, lower, upper), lambda n: sums([shape.levels(n) for shape in shapes], n))


def pieces(rng: Generator, dim: int) -> Model:
    """Two to four separate balls. Some are nearly as large as the first, and some too small for any low mode."""
    others = [pick(rng, (rng.uniform(0.75, 1), rng.uniform(0.3, 0.75))) for _ in range(rng.integers(1, 4))]
    radii = np.sort([1, *others])[::-1]
    return separate_balls(_separate_centres(rng, radii, dim), radii)


def separate_balls(centres: np.ndarray, radii: np.ndarray) -> Model:
    """Disjoint balls with centres (m, d) and descending radii (m,), behind one wall. The spectrum is their union."""
    dim = centres.shape[1]

    def wall(t: Tensor) -> Tensor:
        squares = (t[:, None] - like(centres, t)).square().sum(2)
        return -(squares - like(radii, t) ** 2).prod(1)

    def levels(count: int) -> Levels:
        unit_ball = closed_form(exact.ball(Ball(dim), count), rounding=ROUNDING)
        return union([(unit_ball.times(radius**-2), 1) for radius in radii], count)

    lower, upper = (centres - radii[:, None]).min(0), (centres + radii[:, None]).max(0)
    return Model(dim, place_region([wall], lower, upper), levels, finest=radii.min())


def _separate_centres(rng: Generator, radii: np.ndarray, dim: int) -> np.ndarray:
    """Centres (m, d) in random directions from the first, drawn again until no two balls are within 0.2."""
    first, second = np.triu_indices(len(radii), 1)
    while True:
        centres = np.array([rng.uniform(2, 8) * some_rotation(rng, dim)[0] for _ in radii])
        centres[0] = 0
        gaps = np.linalg.norm(centres[first] - centres[second], axis=1) - radii[first] - radii[second]
        if gaps.min() > 0.2:
            return centres


def ordering(dim: int) -> list[Wall]:
    """The walls of t₁ < … < t_d."""

    def gap(i: int) -> Wall:
        return lambda t: t[:, i + 1] - t[:, i]

    return [gap(i) for i in range(dim - 1)]


def place_region(walls: Sequence[Wall], lower: np.ndarray, upper: np.ndarray) -> Place:
    """The region of these walls and this box, which are in natural units."""

    def place(origin: np.ndarray, length: float) -> Region:
        def moved(wall: Wall) -> Wall:
            return lambda x: wall((x - like(origin, x)) / length)

        return Region([moved(wall) for wall in walls], origin + length * lower, origin + length * upper)

    return place


def _ellipse(rng: Generator) -> Shape:
    a, b = rng.uniform(0.3, 0.7, 2)
    axes = some_rotation(rng, 2) * [a, b]  # its columns are the half axes
    to_disk = np.linalg.inv(axes).T
    extent = np.linalg.norm(axes, axis=1)

    def levels(count: int) -> Levels:
        coarse, fine = (spectra.ellipse(a, b, count, degree) for degree in (DEGREE, FINER_DEGREE))
        return Levels(fine, abs(coarse - fine) + ROUNDING * fine)

    return Shape([lambda t: 1 - (t @ like(to_disk, t)).square().sum(1)], -extent, extent, levels)


def _triangle(rng: Generator) -> Shape:
    """One of the three whose levels are known. Its walls are the barycentric coordinates."""
    name, size = pick(rng, list(TRIANGLES)), rng.uniform(1, 2)
    vertices = size * np.array(TRIANGLES[name]) @ some_rotation(rng, 2)
    barycentric = np.linalg.inv(np.column_stack([vertices, np.ones(3)]))

    def side(slope: np.ndarray, offset: float) -> Wall:
        return lambda t: t @ like(slope, t) + offset

    def levels(count: int) -> Levels:
        return triangle_levels(name, DIRICHLET, count).times(size**-2)

    walls = [side(column[:2], float(column[2])) for column in barycentric.T]
    return Shape(walls, vertices.min(0), vertices.max(0), levels)
