"""The tensor-product mesh, and its two refinements: splitting slabs, and moving ends outward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.splitting import SHARP, split_point
from ritzlib.subspace.gauss.product.walls import Walls
from ritzlib.subspace.locate.scaling import ScaledProblem

DEGREE = {1: 12, 2: 8, 3: 8}  # by dimension; a cell's matrix has (degree + 1)²ᵈ entries
# Gauss nodes in a cell, along an axis. An even number keeps them off the middle, where a pole often lies. Above twice
# the degree, which only 1-D can afford, the scan's correction is exact.
NODES = {1: 26, 2: 10, 3: 10}
GROWTH = 0.2  # how far an end moves at once, over the axis's length
NARROWEST = SHARP / 5  # times a point's rounding error; the nodes of a narrower cell would have few digits
OFF_CENTER = [0.45, 0.55]  # weights of an axis's two ends, for a point that avoids a pole in the middle
NEAR_ENDS = [[0.99, 0.01], [0.01, 0.99]]  # the same, for two points just within the ends


@dataclass(frozen=True)
class Mesh:
    """The `breaks` between the cells of each axis, both ends included, in the coordinates y."""

    problem: ScaledProblem
    walls: Walls
    breaks: Sequence[np.ndarray]

    @classmethod
    def coarsest(cls, problem: ScaledProblem, size: int) -> "Mesh":
        """[−1, 1]ᵈ, split until it has `size` unknowns, always across the axis with the least kinetic energy A/h²."""
        mesh = cls(problem, Walls(problem), [np.array([-1.0, 1.0])] * problem.domain.dim)
        while mesh.unknowns().prod() < size:
            marked = mesh.axis_of_slab == np.argmin(problem.matrix.diagonal() * mesh.cells**2)
            mesh = mesh.split(marked, np.tile(mesh.ends @ OFF_CENTER, (len(marked), 1, 1)))
        return mesh

    @property
    def dim(self) -> int:
        return len(self.breaks)

    @property
    def cells(self) -> np.ndarray:
        """Their number (d,) on each axis."""
        return np.array([len(breaks) - 1 for breaks in self.breaks])

    @property
    def axis_of_slab(self) -> np.ndarray:
        return np.repeat(np.arange(self.dim), self.cells)

    @property
    def ends(self) -> np.ndarray:
        """The lower and upper end (d, 2) of each axis."""
        return np.array([breaks[[0, -1]] for breaks in self.breaks])

    @property
    def threshold(self) -> float:
        """The energy above which no mode is bound."""
        return self.problem.truncated.threshold / self.problem.unit

    def unknowns(self, marked: np.ndarray | None = None) -> np.ndarray:
        """Their number (d,) on each axis with Dirichlet ends, once any `marked` slabs are split."""
        added = 0 if marked is None else np.bincount(self.axis_of_slab[marked], minlength=self.dim)
        return DEGREE[self.dim] * (self.cells + added) - 1

    def discretise(self) -> DiscreteProblem:
        on_wall = self.walls.reached(self.ends)
        dirichlet = (self.walls.dirichlet & on_wall).tolist()
        axes = [
            Axis(breaks, DEGREE[self.dim], NODES[self.dim], tuple(ends), periodic)
            for breaks, ends, periodic in zip(self.breaks, dirichlet, self.walls.periodic.tolist())
        ]
        return DiscreteProblem(self.problem, axes, on_wall, self.walls.alpha * on_wall)

    def can_split(self) -> np.ndarray:
        """Which slabs are still much wider than a coordinate's rounding."""
        narrowest = NARROWEST * self.problem.coordinate_rounding
        return np.concatenate([np.diff(breaks) > narrowest * np.maximum(abs(breaks[1:]), 1) for breaks in self.breaks])

    def can_grow(self) -> np.ndarray:
        """Which ends (d, 2) are not at their limit, and would not move to where ρ underflows."""
        has_room = self.ends != self.walls.limit
        outer = self.grown(has_room, None).ends
        for i, end in np.argwhere(has_room):
            face = list(outer @ NEAR_ENDS)
            face[i] = outer[i, [end]]
            has_room[i, end] = not np.isnan(sample(self.problem, face, checked=False).log_density).any()
        return has_room

    def split(self, marked: np.ndarray, probes: np.ndarray) -> "Mesh":
        """Split the `marked` slabs. Lines across each, through its `probes` (slabs, n, d), are searched for a jump."""
        slabs = [(i, cell) for i, count in enumerate(self.cells) for cell in range(count)]
        refined = list(self.breaks)
        for slab in np.flatnonzero(marked):
            i, cell = slabs[slab]
            points = np.unique(probes[slab], axis=0)
            bounds = self._cell_around(points[0])
            bounds[i] = self.breaks[i][cell : cell + 2]
            refined[i] = np.union1d(refined[i], split_point(self.problem, bounds, i, points))
        return replace(self, breaks=refined)

    def _cell_around(self, point: np.ndarray) -> np.ndarray:
        """The ends (d, 2) of the cell that holds this point."""
        after = [np.searchsorted(breaks, y).clip(1, len(breaks) - 1) for breaks, y in zip(self.breaks, point)]
        return np.array([breaks[index - 1 : index + 1] for breaks, index in zip(self.breaks, after)])

    def grown(self, marked: np.ndarray, to_include: np.ndarray | None) -> "Mesh":
        """With the `marked` ends (d, 2) moved outward, and beyond the point `to_include` if there is one."""
        refined = []
        for i, breaks in enumerate(self.breaks):
            step = GROWTH * np.ptp(breaks)
            inside = breaks if to_include is None else np.r_[breaks, to_include[i]]
            outer = np.clip([inside.min() - step, inside.max() + step], *self.walls.limit[i])
            lower, upper = np.where(marked[i], outer, breaks[[0, -1]])
            refined.append(np.r_[lower, breaks[1:-1], upper])
        return replace(self, breaks=refined)
