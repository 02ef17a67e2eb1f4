"""Balls, and shells between two spheres."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.sampling import Walls
from ritzlib.numerics.tensors import like
from ritzlib.problem.domain import INSET, MAX_DIM, SLACK, TINY, Domain, WallProjection


class Ball(Domain):
    """The points with inner_radius < ‖x − center‖ < radius. Its sides are ``"outer"`` and, with a hole, ``"inner"``.

    Parameters
    ----------
    dim : int
        At most 100.
    radius : float, default 1
    center : array_like (dim,), default None
        None is the origin.
    inner_radius : float, default 0
        The radius of a hole at the centre.

    Examples
    --------
    >>> Ball(2, inner_radius=0.5).contains(np.array([[0.0, 0.0], [0.7, 0.0]])).tolist()
    [False, True]
    """

    def __init__(self, dim: int, radius: float = 1, center: ArrayLike | None = None, inner_radius: float = 0) -> None:
        self.dim = checks.integer("dim", dim, 1, MAX_DIM)
        self.radius = checks.number("radius", radius, positive=True)
        self.inner_radius = checks.number("inner_radius", inner_radius)
        if not 0 <= self.inner_radius < self.radius:
            raise ValueError(f"inner_radius must be at least 0 and below radius, got {inner_radius}")
        if self.inner_radius and dim == 1:
            raise ValueError("inner_radius cuts a 1-D ball in two; solve each interval as a Box")
        self.center = np.zeros(dim) if center is None else np.atleast_1d(checks.array("center", center))
        if self.center.shape != (dim,):
            raise ValueError(f"center must have shape ({dim},), got {self.center.shape}")
        self.half_widths = np.full(dim, self.radius)
        self.chart_dim = self.dim + 1  # a radius, and a direction made from dim normal numbers
        self.hole = self.inner_radius / self.radius
        self.filled = 1 - self.hole**dim  # the share of the whole ball's volume
        self.log_volume = dim * math.log(math.pi**0.5 * radius) - math.lgamma(dim / 2 + 1) + math.log(self.filled)
        self.sides = ["outer", "inner"] if self.hole else ["outer"]
        self.has_core = not self.hole

    def arguments(self) -> dict[str, Any]:
        return dict(dim=self.dim, radius=self.radius, center=self.center.tolist(), inner_radius=self.inner_radius)

    def contains(self, x: np.ndarray) -> np.ndarray:
        r = np.linalg.norm(x - self.center, axis=1) / self.radius
        return (self.hole - SLACK <= r) & (r <= 1 + SLACK)

    def nearest(self, x: Tensor) -> Tensor:
        offset = x - like(self.center, x)
        r = offset.norm(dim=1, keepdim=True)
        allowed = r.clamp(self.inner_radius * (1 + INSET), self.radius * (1 - INSET))
        direction = torch.where(r > 0, offset / r, self.dim**-0.5)
        return torch.where(allowed == r, x, like(self.center, x) + allowed * direction)

    def chart(self, t: Tensor) -> tuple[Tensor, Tensor]:
        x, _, areas = self._on_spheres(self.hole + (1 - self.hole) * t[:, 0], t)
        return x, areas * (self.radius - self.inner_radius)

    def wall_chart(self, t: Tensor, inverse_densities: Tensor, pick: Tensor) -> Walls:
        sides = (pick * len(self.sides)).long()
        x, directions, areas = self._on_spheres(like([1, self.hole], t)[sides], t)
        weights = areas * len(self.sides) * inverse_densities[:, 1:].prod(1)
        normals = directions * (1 - 2 * sides[:, None])  # the inner wall's point to the centre
        return Walls(x, weights, normals, sides)

    def to_uniform(self, t: Tensor) -> Tensor:
        r = (1 - self.filled * t[:, :1]) ** (1 / self.dim)
        return torch.cat([(r - self.hole) / (1 - self.hole), t[:, 1:]], 1)

    def bubble(self, x: Tensor, dirichlet: np.ndarray) -> Tensor:
        zero_on_walls = torch.where(like(dirichlet, x) > 0, self.wall_functions(x), 1).prod(1)
        return zero_on_walls * torch.exp(-int(dirichlet[0]) * self.dim * self.invariants(x)[:, 0] / 4)

    def standard(self, diffusion: np.ndarray) -> tuple[Domain, np.ndarray, np.ndarray]:
        return Ball(self.dim, inner_radius=self.hole), self.center, np.diag(self.half_widths)

    def areas_over_volume(self) -> np.ndarray:
        radii = np.array([1, self.hole])[: len(self.sides)]
        return self._area_over_volume(radii)

    def wall_functions(self, x: Tensor) -> Tensor:
        """1 − s and, with a hole, s − (inner_radius/radius)², where s = r²/radius²."""
        s = self.invariants(x)
        return torch.cat([1 - s, s - self.hole**2], 1)[:, : len(self.sides)]

    def cutoff_derivatives(self, x: Tensor, dirichlet: np.ndarray, A: np.ndarray) -> tuple[Tensor, Tensor]:
        slopes = dirichlet * np.array([-1, 1])[: len(self.sides)]
        ratios = like(slopes, x) / self.wall_functions(x).clamp(min=TINY)
        first = ratios.sum(1)  # c'/c and c''/c, as functions of s = r²/radius²
        second = 2 * (ratios[:, :1] * ratios[:, 1:]).sum(1)
        grad_s, laplacian_s = (derivative[:, 0] for derivative in self.invariant_derivatives(x, A))
        return first[:, None] * grad_s, first * laplacian_s + second * (grad_s @ like(A, x) * grad_s).sum(1)

    def invariants(self, x: Tensor) -> Tensor:
        """r²/radius²."""
        return self.to_unit(x).square().sum(1, keepdim=True)

    def invariant_derivatives(self, x: Tensor, A: np.ndarray) -> tuple[Tensor, Tensor]:
        gradients = 2 * self.to_unit(x)[:, None] / self.radius
        return gradients, x.new_full((len(x), 1), 2 * np.trace(A) / self.radius**2)

    def project_onto_walls(self, x: Tensor, sides: Tensor) -> WallProjection:
        offsets = x - like(self.center, x)
        r = offsets.norm(dim=1)
        directions = torch.where(r[:, None] > 0, offsets / r[:, None], self.dim**-0.5)
        radii = like([self.radius, self.inner_radius], x)[sides]
        outward = 1 - 2 * sides
        return WallProjection(
            points=like(self.center, x) + radii[:, None] * directions,
            normals=outward[:, None] * directions,
            depths=outward * (radii - r),
            lengths=torch.full_like(r, self.radius - self.inner_radius),
            log_jacobians=(self.dim - 1) * (radii / r.clamp(min=TINY)).log(),
        )

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """All radii are equally likely. Uniform points would all lie near the wall in high dimension."""
        x, _ = self.chart(torch.from_numpy(rng.random((n, self.chart_dim))))
        return x.numpy()

    def _area_over_volume(self, r: Any) -> Any:
        """Of the spheres with the relative radii r."""
        return self.dim * r ** (self.dim - 1) / (self.filled * self.radius)

    def _on_spheres(self, r: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Points at the relative radii r, their directions, and the spheres' areas over the volume."""
        normal_numbers = torch.special.ndtri(t[:, 1:].clamp(1e-12, 1 - 1e-12))
        directions = torch.nn.functional.normalize(normal_numbers, dim=1)
        x = like(self.center, t) + self.radius * r[:, None] * directions
        return x, directions, self._area_over_volume(r)
