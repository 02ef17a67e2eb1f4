"""The corners of a polygon at which modes are singular, and triangles that suit them."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from scipy import spatial

from ritzlib.problem import Polygon

STRONGEST_SMOOTH = 6  # a corner whose first fractional power is higher than this is left to the waves
CUT_CHOICES = np.array([0.5, 0.3, 0.7, 0.1, 0.9, 0.01, 0.99])  # as shares of the outer angle, the bisector first
CORNERS_PER_SQUARE = 4  # a square with more is quartered; the long edges of a few corners need no inner points
NEARBY = 1.5  # half-widths from its centre: a corner just outside a square counts too
# Gauss's rule on an edge converges like (e + √(e² − 1))^(−2n), where e is the major axis, in edge lengths, of the
# largest ellipse around it that holds no singularity. With this e, each further node gains a factor of five.
LEAST_ELLIPSE = 1.35
MOST_HALVINGS = 6  # for each triangle, on average, so that a narrow slit does not take endlessly many
WHOLE = 1e-7  # an exponent this near a whole number is one, from the rounding of the vertices
RAY_ENDS = 1e-7, 4  # a ray starts just clear of its corner, and ends beyond [−1, 1]²
SMALLEST_SQUARE = 1e-9  # a half-width; it ends the quartering where corners nearly coincide


class Corner(NamedTuple):
    """Where two edges meet at the inner `angle`. The polar angle θ about it has its branch cut outside the domain."""

    at: np.ndarray
    cut: float  # the direction of the branch cut
    cut_length: float  # how far that runs before it meets the domain again
    first: float  # θ on the edge that leaves the corner
    angle: float
    first_dirichlet: bool
    mixed: bool  # whether just one of the edges is a Dirichlet wall

    def exponents(self, limit: float) -> list[float]:
        """Near the corner a mode is a sum of r^ν sin νθ (cos from a Neumann edge). Whole powers are smooth."""
        nus = (np.arange(1, 2 * limit + 2) - self.mixed / 2) * math.pi / self.angle
        return [nu for nu in nus if nu <= limit and abs(nu - round(nu)) > WHOLE]

    def phase(self, nu: float) -> float:
        """The phase for which sin(νθ + phase) meets the conditions on both edges."""
        return (0 if self.first_dirichlet else math.pi / 2) - nu * self.first


def singular_corners(polygon: Polygon, dirichlet: np.ndarray) -> list[Corner]:
    """The corners at which modes are singular. The polygon is scaled, so its diffusion is isotropic."""
    headings = np.arctan2(*(polygon.ends - polygon.starts).T[::-1])
    corners = []
    for edge, before in enumerate(polygon.previous):
        at = polygon.starts[edge]
        angle = (headings[before] + math.pi - headings[edge]) % (2 * math.pi)
        turns = CUT_CHOICES * (2 * math.pi - angle)
        lengths = _ray_lengths(polygon, at, headings[edge] - turns)
        turn = turns[lengths.argmax()]
        first, second = dirichlet[polygon.labels[[edge, before]]].tolist()
        corners.append(Corner(at, headings[edge] - turn, lengths.max(), turn - math.pi, angle, first, first != second))
    return [corner for corner in corners if corner.exponents(STRONGEST_SMOOTH)]


def _ray_lengths(polygon: Polygon, at: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How far rays from a corner run before they enter the polygon, which lies within [−1, 1]²."""
    rays = np.c_[np.cos(directions), np.sin(directions)]
    lines = shapely.linestrings(np.stack([at + length * rays for length in RAY_ENDS], 1))
    crossings = shapely.intersection(lines, polygon.region)
    return np.where(shapely.is_empty(crossings), np.inf, shapely.distance(shapely.Point(at), crossings))


def triangles(polygon: Polygon, singular: np.ndarray) -> list[np.ndarray]:
    """Triangles (3, 2) that tile the polygon. Each is clear of the `singular` points, but for its first vertex."""
    waiting = list(_delaunay(polygon))
    done: list[np.ndarray] = []
    limit = MOST_HALVINGS * (len(waiting) + len(singular))
    while waiting:
        triangle = waiting.pop(0)
        distances = np.linalg.norm(triangle[:, None] - singular, axis=2)
        is_singular = (distances == 0).any(1)
        # Each edge has the index of the vertex opposite. Its ends are the other two.
        ends = [1, 2, 0], [2, 0, 1]
        lengths = np.linalg.norm(triangle[ends[0]] - triangle[ends[1]], axis=1)
        one, other = distances[ends[0]], distances[ends[1]]
        too_near = ((one + other < LEAST_ELLIPSE * lengths[:, None]) & (one * other > 0)).any(1)
        joins_two = is_singular[ends[0]] & is_singular[ends[1]]
        to_halve = joins_two | (too_near & (len(done) + len(waiting) < limit))
        if to_halve.any():
            a, b, c = np.roll(triangle, -(lengths * to_halve).argmax(), 0)
            waiting += [np.array([a, b, (b + c) / 2]), np.array([a, (b + c) / 2, c])]
        else:
            done.append(np.roll(triangle, -(is_singular.argmax() if is_singular.any() else lengths.argmin()), 0))
    return done


def _delaunay(polygon: Polygon) -> np.ndarray:
    """Triangles (n, 3, 2) that grow with their distance from short edges. The vertices alone would give slivers."""
    inner = np.reshape(_inner_points(polygon, np.zeros(2), half=1), (-1, 2))
    if not len(inner):
        return polygon.triangles
    points = np.vstack([polygon.starts, inner])
    # Delaunay's triangles may cross the walls, so each is clipped to the polygon.
    clipped = shapely.intersection(shapely.polygons(points[spatial.Delaunay(points).simplices]), polygon.region)
    pieces = shapely.get_parts(clipped)
    pieces = shapely.get_parts(shapely.constrained_delaunay_triangles(pieces[shapely.area(pieces) > 0]))
    return shapely.get_coordinates(pieces[shapely.area(pieces) > 0]).reshape(-1, 4, 2)[:, :3]


def _inner_points(polygon: Polygon, center: np.ndarray, half: float) -> list[np.ndarray]:
    """The centres of a quadtree's squares, where they lie well inside the polygon."""
    nearby = (abs(polygon.starts - center).max(1) <= NEARBY * half).sum()
    if nearby > CORNERS_PER_SQUARE and half > SMALLEST_SQUARE:
        quarters = center + half / 2 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        return [point for quarter in quarters for point in _inner_points(polygon, quarter, half / 2)]
    point = shapely.Point(center)
    return [center] if polygon.region.contains(point) and polygon.region.boundary.distance(point) > half else []
