"""Intervals, rectangles and boxes."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.tensors import like
from ritzlib.problem.domain import MAX_DIM, SLACK, TINY, Domain, WallProjection


class Box(Domain):
    """The points with lower < x < upper. Its sides are ``(axis, "lower")`` and ``(axis, "upper")``.

    Parameters
    ----------
    lower, upper : array_like (d,)
        Two opposite corners, with d ≤ 100. For an interval, numbers will do. Any end may be infinite; the modes then
        decay toward it, whatever its side's condition.

    Examples
    --------
    >>> Box([0, 0], [2, 1]).sides[:2]
    [(0, 'lower'), (0, 'upper')]
    """

    is_product = True

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower = np.atleast_1d(checks.array("lower", lower, infinite=True))
        self.upper = np.atleast_1d(checks.array("upper", upper, infinite=True))
        if self.lower.ndim != 1 or self.lower.shape != self.upper.shape:
            raise ValueError(f"lower and upper must be lists of one length, got {self.lower.shape}, {self.upper.shape}")
        self.dim = self.chart_dim = checks.integer("dim, the length of lower and upper,", len(self.lower), 1, MAX_DIM)
        if (self.lower >= self.upper).any():
            raise ValueError(f"lower must be below upper on every axis, got {self.lower} and {self.upper}")
        finite = np.isfinite([self.lower, self.upper])  # without a middle, the centre is the one end, or zero
        self.center = np.where(finite, [self.lower, self.upper], 0).sum(0) / finite.sum(0).clip(1)
        self.half_widths = (self.upper - self.lower) / 2
        self.log_volume = float(np.log(2 * self.half_widths).sum())
        self.sides = [(axis, end) for axis in range(self.dim) for end in ("lower", "upper")]
        self._finite = finite.T  # (d, 2), in the order of the sides, as is `_ends`
        self._ends = np.where(finite, [self.lower, self.upper], 0).T
        self._units = np.where(finite.all(0), self.half_widths, 1)
        self._finite_half_widths = np.where(finite.all(0), self.half_widths, 0)

    def arguments(self) -> dict[str, Any]:
        return {"lower": self.lower.tolist(), "upper": self.upper.tolist()}

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lower, self.upper

    def contains(self, x: np.ndarray) -> np.ndarray:
        slack = SLACK * self._finite_half_widths
        return ((self.lower - slack <= x) & (x <= self.upper + slack)).all(1)

    def nearest(self, x: Tensor) -> Tensor:
        return x.clamp(like(self.lower, x), like(self.upper, x))

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        if not self.bounded:
            return self._on_all_scales(t), torch.zeros_like(t[:, 0])
        return like(self.lower, t) + 2 * like(self.half_widths, t) * t, torch.ones_like(t[:, 0])

    def _on_all_scales(self, t: Tensor) -> Tensor:
        """As `Space.chart` along the axes without an end, mirrored at a wall into the box."""
        offsets = (2 * t - 1) * 10 ** (15 * t[:, :1] - 12)
        toward = like(np.isinf(self.upper) * 1.0 - np.isinf(self.lower), t)
        offsets = torch.where(toward == 0, offsets, toward * offsets.abs())
        half = like(self.half_widths, t)
        return like(self.center, t) + torch.where(half.isinf(), offsets, (2 * t - 1) * half)

    def wall_chart(self, t: Tensor, inverse_densities: Tensor, pick: Tensor) -> Walls:
        """A wall point is an interior point with one coordinate pinned to an end."""
        sides = (pick * 2 * self.dim).long()
        axis, end = sides // 2, (sides % 2).to(t.dtype)[:, None]
        pinned = axis[:, None] == torch.arange(self.dim, device=t.device)
        x, _ = self.chart(torch.where(pinned, end, t))
        weights = torch.where(pinned, 1, inverse_densities).prod(1) * self.dim / like(self.half_widths, t)[axis]
        return Walls(x, weights, pinned * (2 * end - 1), sides)

    def bubble(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        # The ground state of −Δ, with Neumann's condition on the other walls.
        at_lower, at_upper = like(dirichlet.reshape(-1, 2).T * [[-math.pi / 2], [math.pi / 2]], x)
        return torch.lerp(at_lower, at_upper, (self.to_unit(x) + 1) / 2).cos().prod(1)

    def standard(self, diffusion: np.ndarray) -> tuple[Domain, np.ndarray, np.ndarray]:
        return Box([-1] * self.dim, [1] * self.dim), self.center, np.diag(self.half_widths)

    def areas_over_volume(self) -> np.ndarray:
        return np.repeat(0.5 / self.half_widths, 2)

    def wall_functions(self, x: Tensor) -> Tensor:
        """The distance to each side, over the half-width if that is finite. For an infinite side it is 1."""
        return torch.stack(self._factors(x, self._finite), 2).flatten(1)

    def log_cutoff(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        lower, upper = self._factors(x, dirichlet.reshape(-1, 2) & self._finite)
        logarithms = (lower * upper).log().sum(1)  # at most one factor of an axis is negative, and then this is NaN
        return torch.where(logarithms.isnan(), -torch.inf, logarithms)

    def cutoff_derivatives(self, x: Tensor, dirichlet: np.ndarray, A: np.ndarray) -> tuple[Tensor, Tensor]:
        chosen = dirichlet.reshape(-1, 2) & self._finite
        slopes = like(chosen.T / self._units, x)
        lower, upper = (slope / factor.clamp(min=TINY) for slope, factor in zip(slopes, self._factors(x, chosen)))
        gradient = lower - upper
        diagonal = np.diag(A)
        along_axes = -2 * (lower * upper) @ like(diagonal, x)
        across_axes = (gradient @ like(A - np.diag(diagonal), x) * gradient).sum(1)
        return gradient, along_axes + across_axes

    def project_onto_walls(self, x: Tensor, sides: Tensor) -> WallProjection:
        axis = sides // 2
        pinned = axis[:, None] == torch.arange(self.dim, device=x.device)
        points = torch.where(pinned, like(self._ends.ravel(), x)[sides, None], x)
        normals = pinned * like([-1, 1], x)[sides % 2, None]
        depths = ((points - x) * normals).sum(1)
        lengths = 2 * like(self.half_widths, x)[axis]
        return WallProjection(points, normals, depths, lengths, torch.zeros_like(depths))

    def wall_points(self, x: Tensor, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        return super().wall_points(x, chosen & self._finite.ravel(), rng)

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.center + rng.uniform(-1, 1, (n, self.dim)) * self._finite_half_widths

    def _factors(self, x: Tensor, chosen: np.ndarray) -> list[Tensor]:
        """The wall functions (n, d) of the lower and of the upper sides, and 1 for those not `chosen` (d, 2)."""
        slopes = like(chosen.T * [[1], [-1]] / self._units, x)
        ends, ones = like(self._ends.T, x), like(~chosen.T, x)
        return [torch.addcmul(one, x - end, slope) for one, end, slope in zip(ones, ends, slopes)]
