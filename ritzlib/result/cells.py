"""The cells of a cubature in up to three dimensions: boxes in coordinates t, which a *chart* maps to points x."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, singledispatch

import numpy as np

from ritzlib.problem import Ball, Domain, Polygon

Chart = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # t (n, d) to points (n, d) and |det ∂x/∂t| (n,)

WIDEST = 8  # standard deviations of a well: the widest cell on it whose rule still resolves it
GRADING = 4  # how much wider a cell may be for each unit of its distance from a well


@dataclass(frozen=True)
class Cells:
    """The boxes from `lower` to `upper` (c, d), on each of which the `chart` is smooth. They may leave the domain.

    `on_grids`, if there is one, is a fast way to the first k modes on a product grid in each cell: it maps
    coordinates (c, d, p) and k to values (c, p, …, p, k).
    """

    chart: Chart
    lower: np.ndarray
    upper: np.ndarray
    on_grids: Callable[[np.ndarray, int], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cells":
        return replace(self, lower=self.lower[rows], upper=self.upper[rows])

    def __add__(self, other: "Cells") -> "Cells":
        return replace(self, lower=np.vstack([self.lower, other.lower]), upper=np.vstack([self.upper, other.upper]))

    @property
    def widths(self) -> np.ndarray:
        return self.upper - self.lower

    def halved(self, axes: np.ndarray) -> "Cells":
        """Both halves of each cell, cut across its entry of `axes` (c,)."""
        cut = np.arange(self.lower.shape[1]) == axes[:, None]
        middle = (self.lower + self.upper) / 2
        below = replace(self, upper=np.where(cut, middle, self.upper))
        above = replace(self, lower=np.where(cut, middle, self.lower))
        return below + above

    def at_least(self, count: float) -> "Cells":
        """The cells, all halved across their longest axis until there are this many."""
        cells = self
        while len(cells) < count:
            cells = cells.halved(cells.widths.argmax(1))
        return cells

    def points(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The images x (c · n, d) in each cell of points s (n, d) or (c, n, d) of the unit cube, and |det ∂x/∂s|."""
        t = self.lower[:, None] + self.widths[:, None] * s
        x, jacobian = self.chart(t.reshape(-1, t.shape[2]))
        return x, jacobian * self.widths.prod(1).repeat(t.shape[1])


def grid_cells(chart: Chart, breaks: list) -> Cells:
    """All products of the intervals between each axis's `breaks`."""
    lower = np.meshgrid(*(ends[:-1] for ends in breaks), indexing="ij")
    upper = np.meshgrid(*(ends[1:] for ends in breaks), indexing="ij")
    least, most = (np.stack(corner, -1).reshape(-1, len(breaks)).astype(float) for corner in (lower, upper))
    return Cells(chart, least, most)


def affine(origin: np.ndarray, axes: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chart x = origin + t @ axes."""
    return origin + t @ axes, np.full(len(t), abs(np.linalg.det(axes)))


def box_cells(lower: np.ndarray, upper: np.ndarray) -> Cells:
    """One cell, the unit cube, for a box."""
    return grid_cells(partial(affine, lower, np.diag(upper - lower)), [[0, 1]] * len(lower))


def cells_around(wells: list[np.ndarray], lower: np.ndarray, upper: np.ndarray) -> Cells:
    """Cells of a box that are small at the `wells`, each given by points (n, d), and grow with the distance."""
    scaled = [(x - lower) / (upper - lower) for x in wells]
    means = np.array([t.mean(0) for t in scaled])
    deviations = np.array([t.std(0) for t in scaled]).clip(1e-9)  # the points may be copies of one
    cells = box_cells(lower, upper)
    while True:
        offsets = (cells.lower + cells.upper)[:, None] / 2 - means  # (cells, wells, d)
        gaps = abs(offsets) - cells.widths[:, None] / 2
        distances = (gaps / deviations).max(2, keepdims=True).clip(0)
        excess = (cells.widths[:, None] / deviations / (WIDEST + GRADING * distances)).max(1)
        too_wide = excess.max(1) > 1
        if not too_wide.any():
            return cells
        cells = cells[~too_wide] + cells[too_wide].halved(excess[too_wide].argmax(1))


@singledispatch
def domain_cells(domain: Domain, lower: np.ndarray, upper: np.ndarray) -> Cells:
    """Cells that follow the domain's walls where a chart for that is known, and otherwise fill this box."""
    return box_cells(lower, upper)


@domain_cells.register
def _ball_cells(domain: Ball, lower: np.ndarray, upper: np.ndarray) -> Cells:
    if domain.dim == 1:
        return box_cells(lower, upper)
    return grid_cells(partial(_polar, domain), [[0, 1]] * (domain.dim - 1) + [[0, 1, 2]])


@domain_cells.register
def _polygon_cells(domain: Polygon, lower: np.ndarray, upper: np.ndarray) -> Cells:
    return grid_cells(partial(_collapsed, domain), [np.arange(len(domain.triangles) + 1), [0, 1]])


def _polar(ball: Ball, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first coordinate runs from the inner wall to the outer, and the others are angles over π."""
    thickness = ball.radius - ball.inner_radius
    r = ball.inner_radius + thickness * t[:, 0]
    x, jacobian = np.empty_like(t), np.full(len(t), thickness)
    for axis, angle in enumerate(np.pi * t[:, 1:].T):
        x[:, axis] = r * np.cos(angle)
        jacobian = jacobian * np.pi * r
        r = r * np.sin(angle)
    x[:, -1] = r
    return ball.center + x, jacobian


def _collapsed(polygon: Polygon, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Duffy's map from the square [i, i + 1] × [0, 1] onto triangle i."""
    index = t[:, 0].astype(int).clip(max=len(polygon.triangles) - 1)
    a, b, c = polygon.triangles[index].transpose(1, 0, 2)
    outward = t[:, 0] - index
    return a + outward[:, None] * (b - a + t[:, 1:] * (c - b)), 2 * polygon.areas[index] * outward
