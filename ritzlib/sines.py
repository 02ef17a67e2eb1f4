"""The network for one to three dimensions: one layer of units sin(ω·y + b), each times a fixed multiplier.

A multiplier carries what waves follow badly: a corner's singularity, a hole's pole, a kink, or a well's Gaussian.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .domains import Domain, like
from .jets import Jet, cutoff
from .networks import WindowModes

Multiplier = dict[str, Any]  # the name of a function below as "kind", and its arguments
Parts = tuple[Tensor, Tensor, Tensor]  # value (n,), gradient (n, d) and div(A∇) (n,)


def gaussian(y: Tensor, A: Tensor, peak: list[float], precision: list[float]) -> Parts:
    """exp(−Σ precision · (y − peak)²/4), which is 1 for zero precision."""
    offset, p = y - like(peak, y), like(precision, y)
    value, pull = torch.exp(-(offset**2) @ p / 4), -p * offset / 2
    return value, value[:, None] * pull, value * ((pull @ A * pull).sum(1) - A.diagonal() @ p / 2)


def radial(y: Tensor, A: Tensor, center: list[float], power: float) -> Parts:
    """r^power, or log r for power 0."""
    offset = y - like(center, y)
    r2 = offset.square().sum(1).clamp_min(1e-100)
    slope = (power or 1) * r2 ** (power / 2 - 1)
    laplacian = slope * (A.trace() + (power - 2) * (offset @ A * offset).sum(1) / r2)
    return r2 ** (power / 2) if power else r2.log() / 2, slope[:, None] * offset, laplacian


def corner(y: Tensor, A: Tensor, at: list[float], cut: float, fade: float, nu: float, phase: float, even: int) -> Parts:
    """r^(ν + 2·even) exp(−fade · r²) sin(νθ + phase), where θ jumps from π to −π in the direction `cut`. Needs A = I.

    Without the fading, the waves would have to cancel high powers of r far from the corner, and rounding would win.
    """
    turn = -complex(math.cos(cut), -math.sin(cut))
    offset = torch.view_as_complex(y - like(at, y))
    z = offset * turn + 1e-50
    f = torch.polar(z.abs() ** nu, nu * z.angle() + phase)
    slope = (nu * turn * f / z).conj() * 1j  # ∇ Im f, as a complex number
    r2 = z.real**2 + z.imag**2
    weight, rate = r2**even * torch.exp(-fade * r2), 2 * (even / r2 - fade)  # ∇weight = weight · rate · offset
    gradient = torch.view_as_real(weight * (slope + rate * f.imag * offset))
    laplacian = f.imag * (rate**2 * r2 - 4 * fade) + 2 * rate * (slope * offset.conj()).real
    return weight * f.imag, gradient, weight * laplacian


KINDS: dict[str, Any] = {kind.__name__: kind for kind in (gaussian, radial, corner)}


class SineModes(WindowModes):
    """The settings: `multipliers`, the numbers of `units` and modes (`count`), and the `level` of refinement."""

    family: Tensor  # each unit's multiplier
    mixing: Tensor

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        self.frequencies = nn.Parameter(torch.zeros(config["units"], domain.dim, dtype=torch.float64))
        self.phases = nn.Parameter(torch.zeros(config["units"], dtype=torch.float64))
        self.register_buffer("family", torch.zeros(config["units"], dtype=torch.long))
        self.register_buffer("mixing", torch.zeros(config["units"], config["count"], dtype=torch.float64))

    def multipliers(self, y: Tensor, A: np.ndarray) -> Jet:
        """Each multiplier times the cutoff."""
        specs = [dict(spec) for spec in self.config["multipliers"]]
        value, gradient, laplacian = zip(*(KINDS[spec.pop("kind")](y, like(A, y), **spec) for spec in specs))
        root = like(np.linalg.cholesky(A), y)
        gradients = torch.tensordot(root.T, torch.stack(gradient, -1), ([1], [1]))
        jet = Jet(torch.stack(value, -1), gradients, torch.stack(laplacian, -1))
        if not self.dirichlet.any():
            return jet
        c, pull, bend = cutoff(self.shape, self.dirichlet, y, A)
        return jet.times(Jet(c[:, None], (c[:, None] * pull @ root).T[..., None], (c * bend)[:, None]))

    def units(self, y: Tensor, multipliers: Jet, A: np.ndarray, order: int) -> list[Tensor]:
        """The units' values, then their gradients and Laplacians up to `order`, as in a `Jet`."""
        angle, omega = (
            torch.addmm(self.phases, y, self.frequencies.T),
            (self.frequencies @ like(np.linalg.cholesky(A), y)).T,
        )
        sin, m = angle.sin(), multipliers.value[:, self.family]
        parts = [m * sin]
        if order >= 1:
            cos, dm = angle.cos(), multipliers.gradient[..., self.family]
            parts.append(torch.addcmul(dm * sin, m * cos, omega[:, None]))
        if order >= 2:
            curved = multipliers.laplacian[:, self.family] * sin - parts[0] * omega.square().sum(0)
            parts.append(curved + 2 * cos * (dm * omega[:, None]).sum(0))
        return parts

    def combined(self, y: Tensor, A: np.ndarray, order: int) -> list[Tensor]:
        """As `units`, for the modes."""
        multipliers = self.multipliers(y, A)
        rows = (slice(start, start + 128) for start in range(0, max(1, len(y)), 128))
        blocks = [[part @ self.mixing for part in self.units(y[r], multipliers.rows(r), A, order)] for r in rows]
        return [torch.cat(parts, -2) for parts in zip(*blocks)]

    def in_window(self, y: Tensor) -> Tensor:
        return self.combined(y, np.eye(y.shape[1]), 0)[0]
