"""The cells of a product space, and how they are split and added to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.gauss.product.discrete import Discrete
from ritzlib.subspace.gauss.product.splitting import PINNED, split_point
from ritzlib.subspace.gauss.product.walls import Walls
from ritzlib.subspace.locate.scaling import ScaledProblem

DEGREE = {1: 12, 2: 8, 3: 8}  # by dimension
NODES = {1: 26, 2: 10, 3: 10}  # in a cell, along an axis. Above twice the degree, the scan's correction is exact
GROWTH = 0.2  # how far an end moves at once, over the axis's length


@dataclass(frozen=True)
class Mesh:
    """The `breaks` between the cells of each axis, in the coordinates of the `standard` problem."""

    standard: ScaledProblem
    walls: Walls
    breaks: Sequence[np.ndarray]

    @classmethod
    def coarsest(cls, standard: ScaledProblem, size: int) -> "Mesh":
        """The window, split evenly until it has `size` unknowns."""
        dim = standard.domain.dim
        mesh = cls(standard, Walls(standard), [np.array([-1.0, 1.0])] * dim)
        while mesh.size([0] * dim) < size:
            stiffest = np.argmin(standard.matrix.diagonal() * [(len(breaks) - 1) ** 2 for breaks in mesh.breaks])
            mesh = mesh.split([np.full(len(breaks) - 1, i == stiffest) for i, breaks in enumerate(mesh.breaks)])
        return mesh

    @property
    def degree(self) -> int:
        return DEGREE[len(self.breaks)]

    @property
    def ends(self) -> np.ndarray:
        return np.array([breaks[[0, -1]] for breaks in self.breaks])

    @property
    def threshold(self) -> float:
        """The level above which no mode is bound."""
        return self.standard.window.threshold / self.standard.unit

    def shape(self, more: Sequence[int]) -> list[int]:
        """About the unknowns on each axis, with `more` cells there."""
        return [self.degree * (len(breaks) - 1 + added) - 1 for breaks, added in zip(self.breaks, more)]

    def size(self, more: Sequence[int]) -> int:
        return math.prod(self.shape(more))

    def discretised(self) -> Discrete:
        walls, reached = self.walls, self.walls.reached(self.ends)
        conditions = zip(self.breaks, (walls.dirichlet & reached).tolist(), walls.periodic.tolist())
        axes = [
            Axis(breaks, self.degree, NODES[len(reached)], tuple(ends), wraps) for breaks, ends, wraps in conditions
        ]
        return Discrete(self.standard, axes, reached, walls.alpha * reached)

    def can_split(self) -> list[np.ndarray]:
        """The cells that are still much wider than a coordinate's rounding."""
        return [
            np.diff(b) > 0.2 * PINNED * self.standard.coordinate_rounding * np.maximum(abs(b[1:]), 1)
            for b in self.breaks
        ]

    def can_grow(self) -> np.ndarray:
        """The ends (d, 2) that are not at their limit, and beyond which the weight is still a float."""
        room = self.ends != self.walls.limit
        if room.any():
            outer = self.grown(room, None).ends
            for i, end in np.argwhere(room):
                face = [ends[[end]] if j == i else ends @ [[0.99, 0.01], [0.01, 0.99]] for j, ends in enumerate(outer)]
                room[i, end] = not np.isnan(sample(self.standard, face, checked=False).log_density).any()
        return room

    def split(self, chosen: Sequence[np.ndarray], through: Sequence[np.ndarray] = ()) -> "Mesh":
        """Split each axis's `chosen` cells. `through` gives two points (cells, 2, d) near each one's trouble."""
        refined = []
        for i, breaks in enumerate(self.breaks):
            points = []
            for cell in np.flatnonzero(chosen[i]):
                origins = np.unique(through[i][cell], axis=0) if through else (self.ends @ [0.45, 0.55])[None]
                bounds = self._cell_around(origins[0])
                bounds[i] = breaks[cell : cell + 2]
                points.append(split_point(self.standard, bounds, i, origins))
            refined.append(np.union1d(breaks, points))
        return replace(self, breaks=refined)

    def _cell_around(self, point: np.ndarray) -> np.ndarray:
        """Its ends (d, 2)."""
        after = [np.searchsorted(breaks, y).clip(1, len(breaks) - 1) for breaks, y in zip(self.breaks, point)]
        return np.array([breaks[index - 1 : index + 1] for breaks, index in zip(self.breaks, after)])

    def grown(self, ends: np.ndarray, to_hold: np.ndarray | None) -> "Mesh":
        """With these `ends` (d, 2) moved outward, and beyond the point `to_hold` if there is one."""
        refined = []
        for i, breaks in enumerate(self.breaks):
            step, (lowest, highest) = GROWTH * np.ptp(breaks), self.walls.limit[i]
            held = breaks[[0, -1]] if to_hold is None else np.r_[breaks[[0, -1]], to_hold[i]]
            outer = np.clip([held.min() - step, held.max() + step], lowest, highest)
            lower, upper = np.where(ends[i], outer, breaks[[0, -1]])
            refined.append(np.r_[lower, breaks[1:-1], upper])
        return replace(self, breaks=refined)
