"""The part of the domain in which Gauss rules solve, and the problem restated there without units.

x is the user's coordinate. y is the solver's, in which that part spans [−1, 1] on each axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import like
from ritzlib.problem import Domain, Problem
from ritzlib.problem.coefficient import Coefficient
from ritzlib.problem.domain import SLACK
from ritzlib.subspace.estimate import Units
from ritzlib.subspace.locate.landscape import Landscape
from ritzlib.subspace.locate.scan import first_in_each_basin

MEAN_POINTS = 1024  # for the means of A and ρ, which only set the units
UNCOUPLED = 1e-12  # a relatively smaller entry of the diffusion matrix is rounding, and would cost a term of the form
RAY_EXPONENTS = np.linspace(0.15, 1, 7)  # for points in geometric steps, from near a far point back to the barrier


class LocalMinima(NamedTuple):
    """The low points x (n, d) that the search for wells met, and the potential's `heights` (n,) there, ascending."""

    landscape: Landscape
    x: np.ndarray
    heights: np.ndarray

    @np.errstate(all="ignore")
    def below(self, level: float, is_wanted: np.ndarray) -> list[int]:
        """The indices of the points that are wanted (n,), lie below this level, and are the lowest of their basins."""
        count = np.searchsorted(self.heights, level)
        if not is_wanted[:count].any():
            return []
        return first_in_each_basin(self.landscape, self.x[:count], is_wanted[:count], level)


class Barrier(NamedTuple):
    """An ellipsoid in y around a well, beyond which the potential may fall away, as x² − x³/20 does."""

    center: np.ndarray
    semi_axes: np.ndarray


@dataclass
class TruncatedDomain:
    """The points x = origin + y @ axes for y in `shape`: a box around the wells, or else the whole domain."""

    shape: Domain
    origin: np.ndarray
    axes: np.ndarray
    artificial: np.ndarray  # for each side of `shape`, whether the problem's domain goes on beyond it
    wall_scales: np.ndarray  # for each side of the problem, its area over the volume in x, over the same in y
    threshold: float = math.inf  # no mode above this energy is bound
    barrier: Barrier | None = None
    minima: LocalMinima | None = None  # the box must grow if a mode could live at one outside it

    @classmethod
    def whole(cls, problem: Problem) -> "TruncatedDomain":
        shape, origin, axes = problem.domain.standard(problem.matrix)
        wall_scales = problem.domain.areas_over_volume() / shape.areas_over_volume()
        return cls(shape, origin, axes, np.zeros(len(shape.sides), bool), wall_scales)


class ScaledProblem(Problem):
    """The `original` problem in the coordinates y, with A and ρ of order one. Its eigenvalues are in units of `unit`.

    As in any `Problem`, the diffusion is a scalar A(y) times a constant `matrix`. The conditions on the walls
    (`dirichlet`, `periodic` and `alpha`) are listed for the sides of the original domain.
    """

    def __init__(self, problem: Problem, truncated: TruncatedDomain) -> None:
        self.truncated, self.domain = truncated, truncated.shape
        y, weights = Sampler(self.domain, torch.Generator().manual_seed(0)).interior(MEAN_POINTS)
        x = self.to_x(y)
        problem, self.log_factor = problem.rescaled_for(x)
        self.original = problem
        problem.per_density(x)  # raises on a bad coefficient
        mean_diffusion = float(weights @ problem.diffusion.unchecked(x) / weights.sum())
        self.mean_density = float(weights @ problem.density.unchecked(x) / weights.sum())

        inverse = np.linalg.inv(truncated.axes)
        matrix = inverse.T @ problem.matrix @ inverse
        is_coupled = abs(matrix) > UNCOUPLED * np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        self._matrix_unit = matrix.diagonal().max()
        self.matrix = np.where(is_coupled, matrix / self._matrix_unit, 0)

        potential_unit = mean_diffusion * self._matrix_unit
        self.unit = potential_unit / self.mean_density
        self.potential = self._rescaled(problem.potential, potential_unit)
        self.diffusion = self._rescaled(problem.diffusion, mean_diffusion)
        self.density = self._rescaled(problem.density, self.mean_density)
        self.dirichlet, self.periodic = problem.dirichlet, problem.periodic
        self.alpha = problem.alpha * truncated.wall_scales / potential_unit

    def _rescaled(self, coefficient: Coefficient, unit: float) -> Coefficient:
        if coefficient.constant is not None:
            return Coefficient(coefficient.name, coefficient.constant / unit)
        return _Unchecked(coefficient.name, lambda y: coefficient(self.to_x(y)) / unit)

    def to_x(self, y: Tensor) -> Tensor:
        return like(self.truncated.origin, y) + y @ like(self.truncated.axes, y)

    @property
    def coordinate_rounding(self) -> float:
        """The rounding error of a point x, in the units of y. It is large for a small domain far from the origin."""
        offset = abs(self.truncated.origin) @ abs(np.linalg.inv(self.truncated.axes))
        return float(np.finfo(float).eps * (1 + offset.max()))

    @property
    def units(self) -> Units:
        truncated = self.truncated
        log_mass = self.domain.log_volume + np.linalg.slogdet(truncated.axes)[1] + math.log(self.mean_density)
        return Units(self.unit, truncated.threshold, truncated.barrier is not None, log_mass, self.log_factor)

    def per_density(self, x: Tensor, checked: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """w/ρ, A/ρ and log ρ at points (n, d) in y. Here w is raised to its `potential_floor`."""
        V, a, log_density = self.original.per_density(self.to_x(x), checked)
        log_density = log_density - math.log(self.mean_density)
        if self.truncated.barrier is not None and V.any():
            V = np.maximum(V, self.unit * self.potential_floor(x).numpy() * np.exp(-log_density))
        return V / self.unit, a * (self._matrix_unit / self.unit), log_density

    def potential_floor(self, y: Tensor) -> Tensor:
        """The height (n,) at which w is held beyond the barrier, so that the well's own levels are the lowest."""
        assert self.truncated.barrier is not None
        center, semi_axes = (like(vector, y) for vector in self.truncated.barrier)
        return highest_on_the_way(self.potential, y, center, ((y - center) / semi_axes).norm(dim=1))

    def well_outside(self, ends: np.ndarray, level: float) -> np.ndarray | None:
        """The lowest point y (d,) beyond the box with these `ends` (d, 2) at which a mode below `level` could live."""
        minima = self.truncated.minima
        if minima is None:
            return None
        y = (minima.x - self.truncated.origin) @ np.linalg.inv(self.truncated.axes)
        is_outside = ((y < ends[:, 0] - SLACK) | (y > ends[:, 1] + SLACK)).any(1)
        found = minima.below(level * self.unit, is_outside)
        return y[found[0]] if found else None


def highest_on_the_way(potential: Callable[[Tensor], Tensor], x: Tensor, well: Tensor, radii: Tensor) -> Tensor:
    """A floor (n,) for a potential that falls away: its highest value between the barrier and each point x (n, d).

    `radii` (n,) are the points' distances from the `well`, in units of the barrier's. Up to 1, the floor is −∞.
    """
    floor = torch.full_like(radii, -math.inf)
    far = radii > 1
    if far.any():
        shares = radii[far, None] ** like(-RAY_EXPONENTS, x)
        on_the_way = (well + shares[..., None] * (x[far] - well)[:, None]).flatten(0, 1)
        floor[far] = potential(on_the_way).view_as(shares).amax(1)
    return floor


class _Unchecked(Coefficient):
    """Leaves the checks to the coefficient that it wraps, so that an error names the user's own point x."""

    def __call__(self, x: Tensor) -> Tensor:
        assert self.function
        return self.function(x)
