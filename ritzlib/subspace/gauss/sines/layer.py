"""The network for polygons and balls: one layer of units m(y) sin(ω·y + b).

The multiplier m is 1, or carries what waves follow badly: a corner's singularity, or the profile around a hole.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib.numerics.tensors import like
from ritzlib.problem import Domain
from ritzlib.subspace.modes import TruncatedModes

ENTRIES_AT_ONCE = 2**16  # points × units: the temporaries of one block then stay in the processor's cache
FEWEST_ROWS = 128  # in a block; with fewer, matrix products are slow
# Stands for zero in r² and in a term that has decayed; its square is not yet subnormal, which would be slow.
TINY = 1e-100

# Values (n, m), then as far as an `order` asks, gradients (d, n, m) and Laplacians (n, m). With the diffusion matrix
# A = RRᵀ, the gradient is Rᵀ∇ and the Laplacian is div(A∇).
Derivatives = list[Tensor]


def blocks(points: int, units: int) -> list[slice]:
    """The rows to evaluate at a time."""
    step = max(ENTRIES_AT_ONCE // units, FEWEST_ROWS)
    return [slice(start, start + step) for start in range(0, max(points, 1), step)]


def radial_terms(y: Tensor, terms: Tensor, root: Tensor, order: int) -> Derivatives:
    """f(r) = r^p sin(ν log r + phase) for each row (p, ν, phase), about the origin. `root` is R."""
    p, nu, phase = terms.T
    r2 = y.square().sum(1, keepdim=True).clamp_min(TINY)
    outward = (y @ root).T[..., None]
    size = r2 ** (p / 2)
    angle = nu / 2 * r2.log() + phase
    value, cosine = size * angle.sin(), size * angle.cos()
    first = (p * value + nu * cosine) / r2  # f′/r
    second = (p - 2) * first + nu * (p * cosine - nu * value) / r2  # f″ − f′/r
    laplacian = first * root.square().sum() + second * outward.square().sum(0) / r2
    return [value, first * outward, laplacian][: order + 1]


def corner_terms(y: Tensor, terms: Tensor, order: int) -> Derivatives:
    """r^p exp(−decay · r²) sin(νθ + phase) for each row (y₁, y₂, cut, p, decay, ν, phase), about the point (y₁, y₂).

    θ jumps from π to −π in the direction `cut`. A polygon is scaled so that A = I.
    """
    y1, y2, cut, p, decay, nu, phase = terms.T.contiguous()
    dx, dy = y[:, :1] - y1, y[:, 1:] - y2
    r2 = torch.addcmul(dx * dx, dy, dy).clamp_min(TINY)
    theta = torch.atan2(dx * cut.sin() - dy * cut.cos(), dx * -cut.cos() - dy * cut.sin())
    angle = torch.addcmul(phase, nu, theta)
    size = torch.exp((p / 2 * r2.log() - decay * r2).clamp_min(np.log(TINY)))
    value = size * angle.sin()
    parts = [value]
    if order >= 1:
        radial = value * (p / r2 - 2 * decay)  # (∂f/∂r)/r
        angular = nu * size * angle.cos() / r2  # (∂f/∂θ)/r²
        parts.append(torch.stack([radial * dx - angular * dy, radial * dy + angular * dx]))
    if order >= 2:
        parts.append(value * ((p**2 - nu**2) / r2 + 4 * decay * (decay * r2 - p - 1)))
    return parts


class SineLayer(TruncatedModes):
    """`count` modes from `units` units, of which the first `plain` have no multiplier.

    The multipliers are the `corners`, as rows of `corner_terms`, or else the `radial` rows of `radial_terms`.
    `level` says how far the layer was refined.
    """

    format_version = 2
    family: Tensor  # the index of the multiplier, for each unit that has one
    mixing: Tensor  # (units, count), combines the units into modes

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        units = config["units"]
        self.frequencies = nn.Parameter(torch.zeros(units, domain.dim, dtype=torch.float64))
        self.phases = nn.Parameter(torch.zeros(units, dtype=torch.float64))
        self.register_buffer("family", torch.zeros(units - config["plain"], dtype=torch.long))
        self.register_buffer("mixing", torch.zeros(units, config["count"], dtype=torch.float64))
        self._corners = np.array(config["corners"], dtype=float)

    def units(self, y: Tensor, root: Tensor, order: int) -> Derivatives:
        """All units at the points y (n, d), by the product rule."""
        parts = self._waves(y, root, order)
        if not len(self.family):
            return parts
        plain = self.config["plain"]
        wave, m = [part[..., plain:] for part in parts], self._multipliers(y, root, order)
        products = [m[0] * wave[0]]
        if order >= 1:
            products.append(torch.addcmul(m[1] * wave[0], m[0], wave[1]))
        if order >= 2:
            products.append(m[2] * wave[0] + 2 * (m[1] * wave[1]).sum(0) + m[0] * wave[2])
        return [torch.cat([part[..., :plain], product], -1) for part, product in zip(parts, products)]

    def combined(self, y: Tensor, root: Tensor, order: int) -> Derivatives:
        """As `units`, for the modes."""
        by_block = []
        for rows in blocks(len(y), len(self.phases)):
            by_block.append([part @ self.mixing for part in self.units(y[rows], root, order)])
        return [torch.cat(parts, -2) for parts in zip(*by_block)]

    def at_scaled(self, y: Tensor) -> Tensor:
        return self.combined(y, like(np.eye(y.shape[1]), y), order=0)[0]

    def _waves(self, y: Tensor, root: Tensor, order: int) -> Derivatives:
        angle = torch.addmm(self.phases, y, self.frequencies.T)
        omega = root.T @ self.frequencies.T
        parts = [angle.sin()]
        if order >= 1:
            parts.append(omega[:, None] * angle.cos())
        if order >= 2:
            parts.append(-omega.square().sum(0) * parts[0])
        return parts

    def _multipliers(self, y: Tensor, root: Tensor, order: int) -> Derivatives:
        if len(self._corners):
            parts = corner_terms(y, like(self._corners, y), order)
        else:
            parts = radial_terms(y, like(self.config["radial"], y), root, order)
        return [part.gather(-1, self.family.expand(*part.shape[:-1], -1)) for part in parts]  # faster than indexing
