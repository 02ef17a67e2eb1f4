"""The network that release 0.1.0 stored for one to three dimensions."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ritzlib.numerics.tensors import like
from ritzlib.problem import Domain
from ritzlib.subspace.modes import TruncatedModes

ROWS_AT_ONCE = 128


def _gaussian(y: Tensor, peak: list[float], precision: list[float]) -> Tensor:
    """exp(−Σ precision · (y − peak)²/4)"""
    return torch.exp(-((y - like(peak, y)) ** 2) @ like(precision, y) / 4)[:, None]


def _radial(y: Tensor, center: list[float], power: float) -> Tensor:
    """r^power, or log r for power 0."""
    r2 = (y - like(center, y)).square().sum(1, keepdim=True).clamp_min(1e-100)
    return r2 ** (power / 2) if power else r2.log() / 2


def _corner(y: Tensor, at: list[float], cut: float, terms: list[list[float]]) -> Tensor:
    """r^p exp(−decay · r²) sin(νθ + phase) for each row (p, decay, ν, phase). θ jumps in the direction `cut`."""
    p, decay, nu, phase = like(terms, y).T
    offset = (y - like(at, y)).contiguous()
    theta = (torch.view_as_complex(offset) * -complex(math.cos(cut), -math.sin(cut))).angle()
    r2 = offset.square().sum(1, keepdim=True).clamp_min(1e-100)
    return torch.exp((p / 2 * r2.log() - decay * r2).clamp_min(-200)) * torch.sin(torch.outer(theta, nu) + phase)


def _stretched(y: Tensor, peaks: list[float], width: float, floor: float) -> Tensor:
    """t = floor · y + width · Σ arsinh((y − peak)/width), moved and scaled so that t(±1) = ±1."""
    with_ends = torch.cat([like([-1, 1], y), y])
    t = floor * with_ends + width * torch.asinh((with_ends[:, None] - like(peaks, y)) / width).sum(1)
    return (2 * t[2:] - t[0] - t[1]) / (t[1] - t[0])


MULTIPLIERS: dict[str, Any] = {"gaussian": _gaussian, "radial": _radial, "corner": _corner}


class SineModes(TruncatedModes):
    """Units cutoff(y) · multiplier(y) · sin(ω·t + b), where each t_i is y_i or a stretch of it."""

    family: Tensor  # each unit's multiplier
    mixing: Tensor

    def __init__(self, domain: Domain, **config: Any) -> None:
        super().__init__(domain, **config)
        self.frequencies = nn.Parameter(torch.zeros(config["units"], domain.dim, dtype=torch.float64))
        self.phases = nn.Parameter(torch.zeros(config["units"], dtype=torch.float64))
        self.register_buffer("family", torch.zeros(config["units"], dtype=torch.long))
        self.register_buffer("mixing", torch.zeros(config["units"], config["count"], dtype=torch.float64))

    def at_scaled(self, y: Tensor) -> Tensor:
        specs = [dict(spec) for spec in self.config["multipliers"]]
        multipliers = torch.cat([MULTIPLIERS[spec.pop("kind")](y, **spec) for spec in specs], 1)
        if self.dirichlet.any():
            multipliers = multipliers * self.cutoff(y)
        t = y
        if self.config.get("stretches"):
            t = torch.stack([_stretched(along, *stretch) for along, stretch in zip(y.T, self.config["stretches"])], 1)
        blocks = zip(t.split(ROWS_AT_ONCE), multipliers.split(ROWS_AT_ONCE))
        return torch.cat([self._block(*block) for block in blocks])

    def combined(self, y: Tensor, root: Tensor, order: int) -> list[Tensor]:
        """The modes (n, m) and, for `order` 1, their derivatives (d, n, m) along the columns of `root`."""
        derivatives = [torch.func.jvp(self.at_scaled, (y,), (along.repeat(len(y), 1),))[1] for along in root.T]
        return [self.at_scaled(y), torch.stack(derivatives)][: order + 1]

    def _block(self, t: Tensor, multipliers: Tensor) -> Tensor:
        waves = torch.addmm(self.phases, t, self.frequencies.T).sin()
        return (multipliers[:, self.family] * waves) @ self.mixing
