"""Gauss rules on polygons and balls. The domain is tiled by cells, each the image of a unit square or cube."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from ritzlib.numerics.sampling import Walls
from ritzlib.problem import Ball, Domain, Polygon
from ritzlib.subspace.gauss.quadrature import gauss, grid, projection
from ritzlib.subspace.gauss.sines.corners import Corner, singular_corners, triangles

GRADING = 3  # r = t³ toward a singular corner: it makes the powers of r at the commonest angle, 3π/2, whole
GRADED_GAP = 1.55  # by which that widens the largest gap between Gauss nodes: the maximum of 6t²√(t(1 − t))
SHELL_RATIO = 4  # of a cell's outer radius to its inner one, at most, so that the pole in a hole is not too near
FULL_TURN = 4  # 2π, times the 2/π of Gauss's nodes that the midpoint rule needs
SHELL_EXTRAS = {2: [1.5, 3], 3: [1.5, math.pi / 2, 2.25]}  # a polynomial in y has a higher degree in r and the angles

Nodes = tuple[np.ndarray, np.ndarray]  # points and weights
WallPiece = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # points, weights, normals and sides


class LineRule(NamedTuple):
    """A rule with `size` nodes on [0, 1]: Gauss's, or the midpoint rule along an angle that closes."""

    size: int
    periodic: bool = False

    def nodes(self) -> Nodes:
        if self.periodic:
            return (np.arange(self.size) + 0.5) / self.size, np.full(self.size, 1 / self.size)
        s, weights = gauss(self.size)
        return (s + 1) / 2, weights / 2

    def projection(self, finer: "LineRule") -> np.ndarray:
        """The matrix from f on a `finer` rule to its least-squares polynomial, or trigonometric one, at these nodes."""
        if not self.periodic:
            return projection(self.size, *gauss(finer.size))
        t, weights = finer.nodes()
        return self.size * special.diric(2 * math.pi * (self.nodes()[0][:, None] - t), self.size) * weights


class Triangle(NamedTuple):
    """The unit square, collapsed at the vertex a, which cancels a factor 1/r there (Duffy, 1982)."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    graded: bool

    def phases(self, band: np.ndarray) -> np.ndarray:
        """The most phase that a wave within `band` gains along each axis of the square."""
        ab, ac, bc = np.linalg.norm(band * [self.b - self.a, self.c - self.a, self.c - self.b], axis=1)
        return np.array([max(ab, ac) * (GRADED_GAP if self.graded else 1), bc])

    def lines(self, band: np.ndarray, extra: int) -> list[LineRule]:
        """The rule along each axis, as `Tiling.rule` describes it."""
        sizes = self.phases(band) / 2 + extra * np.array([GRADED_GAP if self.graded else 1, 1])
        return [LineRule(math.ceil(size)) for size in sizes]

    def chart(self, t: np.ndarray) -> Nodes:
        """The images of the points t (n, 2), and the Jacobian there."""
        r, dr_dt = _graded(t[:, 0], self.graded)
        ab, bc = self.b - self.a, self.c - self.b
        return self.a + r[:, None] * (ab + t[:, 1:] * bc), r * dr_dt * abs(ab[0] * bc[1] - ab[1] * bc[0])


class Shell(NamedTuple):
    """inner < r < outer, in polar coordinates (r, φ) or spherical ones (r, θ, φ)."""

    inner: float
    outer: float
    dim: int

    def phases(self, band: np.ndarray) -> np.ndarray:
        angles = [FULL_TURN] if self.dim == 2 else [math.pi, FULL_TURN]
        return band.max() * np.array([self.outer - self.inner, *np.multiply(self.outer, angles)])

    def lines(self, band: np.ndarray, extra: int) -> list[LineRule]:
        *sizes, around = map(math.ceil, self.phases(band) / 2 + extra * np.array(SHELL_EXTRAS[self.dim]))
        odd = around | 1  # as trigonometric interpolation needs
        return [*map(LineRule, sizes), LineRule(odd, periodic=True)]

    def chart(self, t: np.ndarray) -> Nodes:
        r = self.inner + (self.outer - self.inner) * t[:, 0]
        directions, areas = _sphere(t[:, 1:])
        return r[:, None] * directions, (self.outer - self.inner) * r ** (self.dim - 1) * areas


Cell = Triangle | Shell


class Rule(NamedTuple):
    """The product of `lines[i]` on `cells[i]`, for each i in turn. Weights are relative to the domain's volume."""

    x: Tensor
    weights: Tensor
    walls: Walls
    cells: Sequence[Cell]
    lines: list[list[LineRule]]


class Tiling:
    """The `cells` of a scaled domain, with its singular `corners` or the radius of its `hole`."""

    domain: Domain
    cells: Sequence[Cell]
    corners: Sequence[Corner] = ()
    hole: float | None = None

    @cached_property
    def singular_points(self) -> np.ndarray:
        return np.reshape([corner.at for corner in self.corners], (-1, self.domain.dim))

    def rule(self, band: np.ndarray, extra: int) -> Rule:
        """A rule for products of two functions whose frequencies on each axis are within `band` (d,).

        What is not a wave in them is about a polynomial of degree `extra`, and takes that many more nodes on a line.
        """
        lines = [cell.lines(band, extra) for cell in self.cells]
        x, weights = (np.concatenate(part) for part in zip(*map(_cell_nodes, self.cells, lines)))
        pieces = self._walls(band, extra)
        points, areas, normals, sides = (torch.from_numpy(np.concatenate(part)) for part in zip(*pieces))
        volume = math.exp(self.domain.log_volume)
        walls = Walls(points, areas / volume, normals, sides)
        return Rule(torch.from_numpy(x), torch.from_numpy(weights / volume), walls, self.cells, lines)

    def _walls(self, band: np.ndarray, extra: int) -> list[WallPiece]:
        raise NotImplementedError


class PolygonTiling(Tiling):
    """Triangles, whose nodes crowd toward the singular corners."""

    domain: Polygon

    def __init__(self, polygon: Polygon, corners: Sequence[Corner]) -> None:
        self.domain, self.corners = polygon, corners
        self.cells = [Triangle(a, b, c, self._is_singular(a)) for a, b, c in triangles(polygon, self.singular_points)]

    def _is_singular(self, point: np.ndarray) -> bool:
        return bool((self.singular_points == point).all(1).any())

    def _walls(self, band: np.ndarray, extra: int) -> list[WallPiece]:
        """A piece for each half of each edge."""
        polygon, pieces = self.domain, []
        for start, end, normal, side in zip(polygon.starts, polygon.ends, polygon.normals, polygon.labels):
            for vertex, half in ((start, (end - start) / 2), (end, (start - end) / 2)):
                graded = self._is_singular(vertex)
                size = math.ceil((np.linalg.norm(band * half) / 2 + 2 * extra) * (GRADED_GAP if graded else 1))
                t, weights = LineRule(size).nodes()
                r, jacobian = _graded(t, graded)
                lengths = weights * jacobian * np.linalg.norm(half)
                pieces.append((vertex + r[:, None] * half, lengths, np.tile(normal, (size, 1)), np.full(size, side)))
        return pieces


class BallTiling(Tiling):
    """One shell, or around a hole several, in geometric steps."""

    def __init__(self, ball: Ball) -> None:
        self.domain, self.hole = ball, ball.hole
        radii = np.array([0.0, 1.0])
        if ball.hole:
            radii = np.geomspace(ball.hole, 1, 1 + math.ceil(-math.log(ball.hole, SHELL_RATIO)))
        self.cells = [Shell(inner, outer, ball.dim) for inner, outer in zip(radii, radii[1:])]

    def _walls(self, band: np.ndarray, extra: int) -> list[WallPiece]:
        """A piece for the outer sphere and one for the hole's, with the angles of the cells next to them."""
        spheres = [(1.0, 1, self.cells[-1])]
        if self.hole:
            spheres.append((self.hole, -1, self.cells[0]))
        pieces = []
        for side, (radius, outward, cell) in enumerate(spheres):
            t, weights = product_rule(cell.lines(band, extra)[1:])
            directions, jacobian = _sphere(t)
            areas = weights * jacobian * radius ** (self.domain.dim - 1)
            pieces.append((radius * directions, areas, outward * directions, np.full(len(t), side)))
        return pieces


def tile(domain: Domain, dirichlet: np.ndarray, with_corners: bool) -> Tiling:
    """The tiling of a polygon or a ball, whose sides are Dirichlet walls where `dirichlet` says so."""
    if isinstance(domain, Polygon):
        return PolygonTiling(domain, singular_corners(domain, dirichlet) if with_corners else ())
    assert isinstance(domain, Ball)
    return BallTiling(domain)


def product_rule(lines: Sequence[LineRule]) -> Nodes:
    """The product rule on the unit square or cube. The last axis runs fastest."""
    nodes, weights = zip(*(line.nodes() for line in lines))
    return grid(nodes), math.prod(np.ix_(*weights), start=np.ones(1)).ravel()


def _cell_nodes(cell: Cell, lines: Sequence[LineRule]) -> Nodes:
    """The product rule, carried onto a cell."""
    t, weights = product_rule(lines)
    x, jacobian = cell.chart(t)
    return x, weights * jacobian


def _graded(t: np.ndarray, graded: bool) -> Nodes:
    """r(t) and r′(t)."""
    power = GRADING if graded else 1
    return t**power, power * t ** (power - 1)


def _sphere(t: np.ndarray) -> Nodes:
    """Unit vectors and the Jacobian, from the angles φ = 2πt or (θ, φ) = (πt₁, 2πt₂)."""
    phi = 2 * math.pi * t[:, -1]
    circle = np.c_[np.cos(phi), np.sin(phi)]
    if t.shape[1] == 1:
        return circle, np.full(len(t), 2 * math.pi)
    theta = math.pi * t[:, :1]
    return np.c_[np.sin(theta) * circle, np.cos(theta)], 2 * math.pi**2 * np.sin(theta[:, 0])
