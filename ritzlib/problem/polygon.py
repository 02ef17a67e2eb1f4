"""Polygons, convex or not, with or without holes."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.tensors import like
from ritzlib.problem.domain import INSET, SLACK, Domain

MAX_VERTICES = 200


class Polygon(Domain):
    """A polygon in the plane. Side i is the edge from vertex i to vertex i + 1; the holes' edges continue the count.

    Parameters
    ----------
    vertices : array_like (n, 2)
        In either orientation, with or without the first one repeated at the end.
    holes : list of array_like (n, 2), default ()
        Likewise. With the holes' vertices, there may be 200 in all.

    Examples
    --------
    >>> Polygon([(0, 0), (1, 0), (0, 1), (0, 0)]).sides
    [0, 1, 2]
    """

    has_cutoff = False
    starts: np.ndarray  # type: ignore[assignment]  # of the edges; a polygon never needs `Domain.starts`

    def __init__(self, vertices: ArrayLike, holes: Iterable[ArrayLike] = ()) -> None:
        self.rings = self.outlines = _checked_rings(vertices, holes)
        self.region = shapely.Polygon(self.rings[0], self.rings[1:])
        lower, upper = np.reshape(self.region.bounds, (2, 2))
        self.dim = 2
        self.chart_dim = 3  # which triangle, and where in it
        self.center, self.half_widths = (upper + lower) / 2, (upper - lower) / 2
        self.log_volume = math.log(self.region.area)
        self.sides = list(range(sum(map(len, self.rings))))

        self.starts, self.ends, self.labels, self.previous = _edges(self.rings)
        self.lengths = np.linalg.norm(self.ends - self.starts, axis=1)
        self.normals = (self.ends - self.starts) @ [[0, -1], [1, 0]] / self.lengths[:, None]

        self._pieces = shapely.get_parts(shapely.constrained_delaunay_triangles(self.region))
        self.triangles = shapely.get_coordinates(self._pieces).reshape(-1, 4, 2)[:, :3]
        self.areas = shapely.area(self._pieces)

    def arguments(self) -> dict[str, Any]:
        # Closing each ring keeps the count of sides even where the user's last two vertices both equal the first.
        outer, *holes = (_closed(ring).tolist() for ring in self.rings)
        return {"vertices": outer, "holes": holes}

    def contains(self, x: np.ndarray) -> np.ndarray:
        return shapely.contains_xy(self.region.buffer(SLACK * self.half_widths.min()), x)

    def nearest(self, x: Tensor) -> Tensor:
        points = x.detach().cpu().numpy().copy()
        outside = ~shapely.intersects_xy(self.region, points)
        strays = shapely.points(points[outside])
        piece = shapely.distance(strays[:, None], self._pieces).argmin(1)
        on_wall = shapely.get_coordinates(shapely.shortest_line(self._pieces[piece], strays))[::2]
        points[outside] = on_wall + INSET * (self.triangles[piece].mean(1) - on_wall)
        return torch.from_numpy(points).to(x)

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        triangle, _ = _pick(self.areas, t[:, 0])
        a, b, c = like(self.triangles, t)[triangle].unbind(1)
        x = a + t[:, 1:2].sqrt() * (b - a + t[:, 2:] * (c - b))
        return x, torch.ones_like(t[:, 0])

    def wall_chart(self, t: Tensor, inverse_densities: Tensor, pick: Tensor) -> Walls:
        edge, along = _pick(self.lengths, pick)
        x = torch.lerp(like(self.starts, t)[edge], like(self.ends, t)[edge], along[:, None])
        weights = torch.full_like(pick, self.lengths.sum() / self.region.area)
        return Walls(x, weights, like(self.normals, t)[edge], like(self.labels, t).long()[edge])

    def wall_points(self, x: Tensor, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        """As many on each edge, however short it is, and wherever x lies."""
        edges = np.flatnonzero(chosen[self.labels]).repeat(math.ceil(len(x) / len(self.labels)))
        along = rng.random((len(edges), 1)) * (self.ends - self.starts)[edges]
        inward = -INSET * self.half_widths.max() * self.normals[edges]
        return torch.from_numpy(self.starts[edges] + along + inward)

    def standard(self, diffusion: np.ndarray) -> tuple[Domain, np.ndarray, np.ndarray]:
        """The copy has equal diffusion in all directions, so that its angles set the corners' exponents."""
        root, size = np.linalg.cholesky(diffusion / diffusion.max()).T, self.half_widths.max()
        isotropic = shapely.Polygon((self.rings[0] - self.center) @ np.linalg.inv(root) / size)
        rectangle = shapely.get_coordinates(shapely.oriented_envelope(isotropic))
        long_axis = max(np.diff(rectangle[:3], axis=0), key=lambda side: float(side @ side)) / 2
        frame = np.array([long_axis, [-long_axis[1], long_axis[0]]]) @ root * size
        center = self.center + rectangle[:4].mean(0) @ root * size
        outer, *holes = ((_closed(ring) - center) @ np.linalg.inv(frame) for ring in self.rings)
        return Polygon(outer, holes), center, frame

    def areas_over_volume(self) -> np.ndarray:
        return np.bincount(self.labels, self.lengths, len(self.sides)).clip(1e-300) / self.region.area


def _checked_rings(vertices: ArrayLike, holes: Iterable[ArrayLike]) -> list[np.ndarray]:
    """The outer ring, then the holes'. They are counted first, since looking for crossings takes quadratic time."""
    if not isinstance(holes, Iterable):
        raise TypeError(f"holes must be a list of lists of vertices, got {holes!r}")
    given = {"vertices": vertices} | {f"holes[{i}]": hole for i, hole in zip(range(MAX_VERTICES), holes)}
    rings = [_open_ring(name, points) for name, points in given.items()]
    checks.integer("the number of vertices", sum(map(len, rings)), 3, MAX_VERTICES)
    for name, ring in zip(given, rings):
        if not shapely.Polygon(ring).is_valid:
            raise ValueError(f"{name} must enclose an area with edges that do not cross or touch")
    region = shapely.Polygon(rings[0], rings[1:])
    pairs = itertools.combinations(shapely.get_rings(region), 2)
    if not region.is_valid or any(shapely.intersects(a, b) for a, b in pairs):
        raise ValueError("holes must lie strictly inside the polygon, and apart from each other")
    return rings


def _open_ring(name: str, vertices: ArrayLike) -> np.ndarray:
    """The vertices (n, 2), without a last one that repeats the first."""
    ring = checks.array(name, vertices)
    if ring.ndim == 2 and ring.shape[1] == 2 and len(ring) >= 3:
        # A closing vertex often comes from a formula, such as cos 2π, and misses the first by rounding.
        closes = abs(ring[0] - ring[-1]).max() <= 1e-12 * np.ptp(ring, axis=0).max()
        if len(ring) > 3 or not closes:
            return ring[:-1] if closes else ring
    raise ValueError(f"{name} must be at least three different points (x, y), got shape {ring.shape}")


def _closed(ring: np.ndarray) -> np.ndarray:
    return np.vstack([ring, ring[:1]])


def _edges(rings: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Each edge's start, end, side and the index of the edge before it. Each runs with the domain on its left."""
    parts, sides_so_far, edges_so_far = [], 0, 0
    for index, ring in enumerate(rings):
        following = np.roll(ring, -1, 0)
        kept = np.flatnonzero((ring != following).any(1))  # a repeated vertex keeps its number, but has no edge
        starts, ends, sides = ring[kept], following[kept], sides_so_far + kept
        is_outer = index == 0
        if shapely.LinearRing(ring).is_ccw != is_outer:
            starts, ends, sides = ends[::-1], starts[::-1], sides[::-1]
        previous = edges_so_far + np.roll(np.arange(len(kept)), 1)
        parts.append((starts, ends, sides, previous))
        sides_so_far += len(ring)
        edges_so_far += len(kept)
    return tuple(np.concatenate(column) for column in zip(*parts))


def _pick(sizes: np.ndarray, t: Tensor) -> tuple[Tensor, Tensor]:
    """Which of some pieces, laid end to end on [0, 1], each t falls in, and how far along it."""
    ends, shares = like(sizes.cumsum() / sizes.sum(), t), like(sizes / sizes.sum(), t)
    index = torch.searchsorted(ends, t.contiguous()).clamp_(max=len(sizes) - 1)
    return index, 1 - (ends[index] - t) / shares[index]
