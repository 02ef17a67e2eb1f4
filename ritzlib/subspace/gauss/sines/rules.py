"""Gauss rules on polygons and balls. The domain is tiled by cells, each the image of a unit square or cube."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from ritzlib.numerics.sampling import Walls
from ritzlib.problem import Ball, Domain, Polygon
from ritzlib.subspace.gauss.corners import triangles

GRADING = 3  # r = t³ toward a singular corner: it makes the powers of r at the commonest angle, 3π/2, whole
GRADED_GAP = 1.55  # by which that widens the largest gap between Gauss nodes: the maximum of 6t²√(t(1 − t))
SHELL_RATIO = 4  # of a cell's outer radius to its inner one, at most, so that the pole in a hole is not too near

Nodes = tuple[np.ndarray, np.ndarray]  # points and weights
WallPiece = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # points, weights, normals and sides


class Line(NamedTuple):
    """A rule with `size` nodes on [0, 1]: Gauss's, or the midpoint rule along an angle that closes."""

    size: int
    periodic: bool = False

    def nodes(self) -> Nodes:
        if self.periodic:
            return (np.arange(self.size) + 0.5) / self.size, np.full(self.size, 1 / self.size)
        return _legendre(self.size)

    def projection(self, t: np.ndarray) -> np.ndarray:
        """ℓ_i(t)/w_i as (size, len(t)). ℓ_i interpolates 1 at node i and 0 at the others, and w_i is its weight."""
        own = self.nodes()[0]
        if self.periodic:
            return self.size * special.diric(2 * math.pi * (own[:, None] - t), self.size)
        at_own, at_t = (np.polynomial.legendre.legvander(2 * s - 1, self.size - 1) for s in (own, t))
        return at_own * (2 * np.arange(self.size) + 1) @ at_t.T


@cache
def _legendre(size: int) -> Nodes:
    return special.roots_sh_legendre(size)


class Triangle(NamedTuple):
    """The unit square, collapsed at the vertex a, which cancels a factor 1/r there (Duffy, 1982)."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    graded: bool

    @property
    def periodic(self) -> tuple[bool, ...]:
        return False, False

    def spans(self, band: np.ndarray) -> np.ndarray:
        """The most phase that a wave within `band` gains along each axis."""
        ab, ac, bc = np.linalg.norm(band * [self.b - self.a, self.c - self.a, self.c - self.b], axis=1)
        return np.array([max(ab, ac) * (GRADED_GAP if self.graded else 1), bc])

    def chart(self, t: np.ndarray) -> Nodes:
        """The images of the points t (n, 2), and the Jacobian there."""
        r, slope = _graded(t[:, 0], self.graded)
        ab, bc = self.b - self.a, self.c - self.b
        return self.a + r[:, None] * (ab + t[:, 1:] * bc), r * slope * abs(ab[0] * bc[1] - ab[1] * bc[0])


class Shell(NamedTuple):
    """inner < r < outer, in polar coordinates (r, φ) or spherical ones (r, θ, φ)."""

    inner: float
    outer: float
    dim: int

    @property
    def periodic(self) -> tuple[bool, ...]:
        return (False,) * (self.dim - 1) + (True,)

    def spans(self, band: np.ndarray) -> np.ndarray:
        """As a triangle's. The midpoint rule needs 2/π of Gauss's nodes, so a full turn counts as 4."""
        angles = [4] if self.dim == 2 else [math.pi, 4]
        return band.max() * np.array([self.outer - self.inner, *np.multiply(self.outer, angles)])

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
    cells: list[Cell]
    lines: list[list[Line]]


class Tiling:
    """The cells of a standard polygon or ball. Nodes crowd toward the `singular` corners (n, 2) of a polygon."""

    def __init__(self, domain: Domain, singular: np.ndarray) -> None:
        self.domain, self.singular = domain, singular
        self.cells: list[Cell]
        if isinstance(domain, Polygon):
            self.cells = [Triangle(a, b, c, self._is_singular(a)) for a, b, c in triangles(domain, singular)]
        else:
            assert isinstance(domain, Ball)
            radii = np.array([0.0, 1.0])
            if domain.hole:
                radii = np.geomspace(domain.hole, 1, 1 + math.ceil(-math.log(domain.hole, SHELL_RATIO)))
            self.cells = [Shell(inner, outer, domain.dim) for inner, outer in zip(radii, radii[1:])]

    def rule(self, band: np.ndarray, extra: int) -> Rule:
        """For products of two functions whose frequencies on each axis are within `band` (d,).

        `extra` nodes on each line cover what is not a wave.
        """
        lines = [self._lines(cell, band, extra) for cell in self.cells]
        x, weights = (np.concatenate(part) for part in zip(*map(cell_nodes, self.cells, lines)))
        pieces = self._edges(band, extra) if isinstance(self.domain, Polygon) else self._spheres(lines)
        points, areas, normals, sides = (torch.from_numpy(np.concatenate(part)) for part in zip(*pieces))
        volume = math.exp(self.domain.log_volume)
        walls = Walls(points, areas / volume, normals, sides)
        return Rule(torch.from_numpy(x), torch.from_numpy(weights / volume), walls, self.cells, lines)

    def _is_singular(self, point: np.ndarray) -> bool:
        return bool((self.singular == point).all(1).any())

    def _lines(self, cell: Cell, band: np.ndarray, extra: int) -> list[Line]:
        # What is not a wave is about a polynomial of degree `extra`, and a product of two has twice that. A Gauss rule
        # is exact to twice its size, but in an angle or a graded radius the degree counts for more.
        if isinstance(cell, Shell):
            degrees = extra * np.array([1.5, 3] if cell.dim == 2 else [1.5, math.pi / 2, 2.25])
        else:
            degrees = extra * np.array([GRADED_GAP if cell.graded else 1, 1])
        sizes = np.ceil(cell.spans(band) / 2 + degrees).astype(int).tolist()
        # Trigonometric interpolation needs an odd number of nodes.
        return [Line(size | periodic, periodic) for size, periodic in zip(sizes, cell.periodic)]

    def _edges(self, band: np.ndarray, extra: int) -> list[WallPiece]:
        """A piece for each half of each edge."""
        polygon, pieces = self.domain, []
        assert isinstance(polygon, Polygon)
        for start, end, normal, side in zip(polygon.starts, polygon.ends, polygon.normals, polygon.labels):
            for corner, half in ((start, (end - start) / 2), (end, (start - end) / 2)):
                graded = self._is_singular(corner)
                size = (np.linalg.norm(band * half) / 2 + 2 * extra) * (GRADED_GAP if graded else 1)
                t, weights = _legendre(math.ceil(size))
                r, slope = _graded(t, graded)
                lengths = weights * slope * np.linalg.norm(half)
                pieces.append(
                    (corner + r[:, None] * half, lengths, np.tile(normal, (len(t), 1)), np.full(len(t), side))
                )
        return pieces

    def _spheres(self, lines: list[list[Line]]) -> list[WallPiece]:
        """A piece for the outer sphere and the hole's, with the angles of the cells next to them."""
        ball, pieces = self.domain, []
        assert isinstance(ball, Ball)
        for side, radius, outward, cell in [(0, 1, 1, -1), (1, ball.hole, -1, 0)][: len(ball.sides)]:
            t, weights = product(lines[cell][1:])
            directions, areas = _sphere(t)
            areas = weights * areas * radius ** (ball.dim - 1)
            pieces.append((radius * directions, areas, outward * directions, np.full(len(t), side)))
        return pieces


def product(lines: Sequence[Line]) -> Nodes:
    """The product rule on the unit square or cube. The last axis runs fastest."""
    nodes, weights = zip(*(line.nodes() for line in lines))
    t = np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, len(lines))
    return t, math.prod(np.ix_(*weights), start=np.ones(1)).ravel()


def cell_nodes(cell: Cell, lines: Sequence[Line]) -> Nodes:
    """The product rule, carried onto a cell."""
    t, weights = product(lines)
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
