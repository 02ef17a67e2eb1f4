"""The part of the domain in which a solver looks, and the problem restated there without units."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import like
from ritzlib.problem import Box, Domain, Problem
from ritzlib.problem.coefficient import Coefficient
from ritzlib.problem.domain import SLACK
from ritzlib.subspace.estimate import Units
from ritzlib.subspace.locate.landscape import Landscape
from ritzlib.subspace.locate.scan import first_in_each_basin


class Dips(NamedTuple):
    """The low points x (n, d) that the search met in a landscape, and their `heights` (n,), ascending."""

    land: Landscape
    x: np.ndarray
    heights: np.ndarray

    @np.errstate(all="ignore")
    def below(self, level: float, is_outside: np.ndarray) -> list[int]:
        """The indices of the bottoms of the basins that reach below this level, among the points `is_outside` (n,).

        A level valley that leaves a well belongs to its basin. How far a mode follows it shows in the mode's own tail.
        """
        count = np.searchsorted(self.heights, level)
        if not is_outside[:count].any():
            return []
        return first_in_each_basin(self.land, self.x[:count], is_outside[:count], level)


@dataclass
class TruncatedDomain:
    """The points x = center + z @ frame with lower < z < upper. `shape` is the same set in y, which spans [−1, 1].

    A side is `artificial` where the window ends before the domain does; piecewise polynomials leave it free. `spread`
    is the ground state's expected width in z. Modes above the energy `threshold` are not bound. Beyond `reach` spreads,
    the potential falls away. The window must grow if a mode could live at one of the `dips` outside it.
    """

    shape: Domain
    center: np.ndarray
    frame: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    artificial: np.ndarray
    spread: np.ndarray
    threshold: float = math.inf
    reach: float = math.inf
    dips: Dips | None = None

    @classmethod
    def whole(cls, problem: Problem) -> "TruncatedDomain":
        shape, center, frame = problem.domain.standard(problem.matrix)
        ones = np.ones(shape.dim)
        return cls(shape, center, frame, -ones, ones, np.zeros(len(shape.sides), bool), np.inf * ones)

    @property
    def origin(self) -> np.ndarray:
        return self.center + (self.lower + self.upper) / 2 @ self.frame

    @property
    def axes(self) -> np.ndarray:
        """x = origin + y @ axes"""
        return (self.upper - self.lower)[:, None] / 2 * self.frame

    def to_y(self, z: np.ndarray) -> np.ndarray:
        return (2 * z - self.lower - self.upper) / (self.upper - self.lower)

    def between(self, domain: Domain, lower: np.ndarray, upper: np.ndarray) -> "TruncatedDomain":
        """The window with these ends. In a box, an end that comes near a wall moves onto it."""
        artificial = np.ones((domain.dim, 2), dtype=bool)
        if isinstance(domain, Box):
            low, high, near = domain.lower - self.center, domain.upper - self.center, (upper - lower) / 4
            artificial = np.stack([lower - near > low, upper + near < high], 1)
            lower, upper = np.where(artificial[:, 0], lower, low), np.where(artificial[:, 1], upper, high)
        return replace(self, lower=lower, upper=upper, artificial=artificial.ravel())


class ScaledProblem(Problem):
    """A problem on its window's `shape`, with A and ρ of order one. Its eigenvalues are in units of `unit`."""

    def __init__(self, problem: Problem, window: TruncatedDomain) -> None:
        self.window, self.domain = window, window.shape
        y, weights = Sampler(self.domain, torch.Generator().manual_seed(0)).interior(1024)
        problem, self.log_factor = problem.rescaled_for(self.to_x(y))
        self.original = problem
        problem.per_density(self.to_x(y))  # raises on a bad coefficient
        a, self.mean_density = (
            float(weights @ c.unchecked(self.to_x(y)) / weights.sum()) for c in problem.coefficients[1:]
        )
        inverse = np.linalg.inv(window.axes)
        matrix = inverse.T @ problem.matrix @ inverse
        top = self._top = matrix.diagonal().max()
        self.unit = a * top / self.mean_density
        self.matrix = np.where(abs(matrix) > 1e-12 * np.sqrt(np.outer(*[matrix.diagonal()] * 2)), matrix / top, 0)
        self.unfilled, self.diffusion, self.density = map(
            self._rescaled, problem.coefficients, (a * top, a, self.mean_density)
        )
        self.potential = self.unfilled
        if window.reach < math.inf:
            self.potential = copy.copy(self.unfilled)
            self.potential.function = self._filled
        sides = len(window.artificial)
        self.dirichlet, self.periodic, self.alpha = window.artificial, np.zeros(sides, bool), np.zeros(sides)
        if not window.artificial.all():
            self.dirichlet, self.periodic = problem.dirichlet | window.artificial, problem.periodic
            if isinstance(self.domain, Box):  # the window may be smaller than the domain
                ratios = np.repeat(inverse.diagonal(), 2)
            else:
                ratios = problem.domain.wall_shares() / self.domain.wall_shares()
            self.alpha = problem.alpha * ~window.artificial * ratios / (a * top)

    def to_x(self, y: Tensor) -> Tensor:
        return like(self.window.origin, y) + y @ like(self.window.axes, y)

    @property
    def coordinate_rounding(self) -> float:
        """The rounding of a point x, in the units of y."""
        offset = abs(self.window.origin) @ abs(np.linalg.inv(self.window.axes))
        return float(np.finfo(float).eps * (1 + offset.max()))

    def per_density(self, x: Tensor, checked: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        V, a, log_density = self.original.per_density(self.to_x(x), checked)
        log_density = log_density - math.log(self.mean_density)
        if self.window.reach < math.inf and V.any():
            V = np.maximum(V, self.unit * self._floor(x).numpy() * np.exp(-log_density))
        return V / self.unit, a * (self._top / self.unit), log_density

    def _rescaled(self, coefficient: Coefficient, unit: float) -> Coefficient:
        if coefficient.constant is not None:
            return Coefficient(coefficient.name, coefficient.constant / unit)
        return _Trusted(coefficient.name, lambda y: coefficient(self.to_x(y)) / unit)

    def dip_outside(self, ends: np.ndarray, level: float) -> np.ndarray | None:
        """The lowest point y (d,) beyond the box with these `ends` (d, 2) at which a mode below `level` could live."""
        if self.window.dips is None:
            return None
        y = (self.window.dips.x - self.window.origin) @ np.linalg.inv(self.window.axes)
        is_outside = ((y < ends[:, 0] - SLACK) | (y > ends[:, 1] + SLACK)).any(1)
        return next(iter(y[self.window.dips.below(level * self.unit, is_outside)]), None)

    def _filled(self, y: Tensor) -> Tensor:
        return torch.maximum(self.unfilled(y), self._floor(y))

    def distance_in_reaches(self, y: Tensor) -> Tensor:
        """From the well to each point. Above 1, the potential may fall away."""
        window = self.window
        in_spreads = (y - like(window.to_y(0 * window.lower), y)) * like(
            (window.upper - window.lower) / (2 * window.spread), y
        )
        return in_spreads.norm(dim=1) / window.reach

    def _floor(self, y: Tensor) -> Tensor:
        well = like(self.window.to_y(0 * self.window.lower), y)
        return highest_on_the_way(self.unfilled, y, well, self.distance_in_reaches(y))

    def diffusion_gradient(self, y: Tensor) -> Tensor:
        """By central differences, since the coefficient is a black box. They stay inside the domain, and off a jump."""
        if self.diffusion.function is None:
            return torch.zeros_like(y)
        steps = like(2e-4 * np.eye(y.shape[1]), y)[:, None]
        ahead, behind = y + steps, y - steps
        # Next to a wall, both differences are taken on the inner side.
        inside = [(self.domain.nearest(end.flatten(0, 1)).view_as(end) == end).all(2, True) for end in (ahead, behind)]
        ahead, behind = torch.where(inside[0], ahead, behind), torch.where(inside[1], behind, ahead)
        here = self.diffusion(y)
        rises = [self.diffusion(end.flatten(0, 1)).view(-1, len(y)) - here for end in (ahead, behind)]
        forth, back = ((rise / (end - y).sum(2)).T for rise, end in zip(rises, (ahead, behind)))
        milder = torch.where(forth.abs() < back.abs(), forth, back)
        return torch.where((forth - back).abs() > 10 * milder.abs(), milder, (forth + back) / 2)

    @property
    def units(self) -> Units:
        log_volume = self.domain.log_volume + np.linalg.slogdet(self.window.axes)[1]
        log_mass = log_volume + math.log(self.mean_density)
        return Units(self.unit, self.window.threshold, self.window.reach < math.inf, log_mass, self.log_factor)


def highest_on_the_way(potential: Callable[[Tensor], Tensor], x: Tensor, well: Tensor, radii: Tensor) -> Tensor:
    """Below this (n,), a potential that falls away is not let fall. It is −∞ within the well's reach, and beyond, the
    highest value on the way out. `radii` (n,) are the distances of the points from the `well`, in reaches."""
    floor, far = torch.full_like(radii, -math.inf), radii > 1
    if far.any():
        shares = radii[far, None] ** like(-np.linspace(0.15, 1, 7), x)
        on_the_way = (well + shares[..., None] * (x[far] - well)[:, None]).flatten(0, 1)
        floor[far] = potential(on_the_way).view_as(shares).amax(1)
    return floor


class _Trusted(Coefficient):
    """Wraps a coefficient that checks itself, so that errors name the user's own points."""

    def __call__(self, x: Tensor) -> Tensor:
        assert self.function
        return self.function(x)
