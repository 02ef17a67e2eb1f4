"""Find points where several functions are all positive, by ascent of the least of them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

TEMPERATURES = np.geomspace(1, 1e-7, 40)  # of the soft minimum, one a step; the last is below a domain's SLACK
LONGEST_STEP = 0.5

Functions = Callable[[Tensor], tuple[Tensor, Tensor]]


def ascend(functions: Functions, y: Tensor, lower: Tensor, upper: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the points (n, d) and their least function (n,) at each step of a trust-region ascent from y.

    `functions` gives values (n, m) and gradients (n, m, d); both y and the gradients are of order one. The points
    stay between `lower` and `upper`, (d,) or (n, d). The objective is the soft minimum −T log Σ exp(−f/T), as T → 0.
    """
    values, gradients = _finite(*functions(y))
    radii = torch.full_like(y[:, :1], LONGEST_STEP)
    yield y, values.amin(1)
    for T in TEMPERATURES.tolist():
        shares = torch.softmax(-values / T, 1)[:, :, None]
        uphill = (shares * gradients).sum(1)
        free = torch.where(uphill > 0, y < upper, y > lower)
        trial = (y + _newton_step(shares, gradients * free[:, None], T, radii)).clamp(lower, upper)
        new_values, new_gradients = _finite(*functions(trial))

        better = _soft_minimum(new_values, T) > _soft_minimum(values, T)
        y = torch.where(better, trial, y)
        values = torch.where(better, new_values, values)
        gradients = torch.where(better[:, :, None], new_gradients, gradients)
        radii = torch.where(better, 2 * radii, radii / 4).clamp(T, LONGEST_STEP)
        yield y, values.amin(1)


def _finite(values: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    """A function counts as very negative, and flat, where it is undefined, as it may be outside its region."""
    values = torch.where(values.isnan(), -torch.inf, values)
    return values.clamp(-1e100, 1e100), torch.where(gradients.isfinite(), gradients, 0)


def _soft_minimum(values: Tensor, T: float) -> Tensor:
    return -T * torch.logsumexp(-values / T, 1, keepdim=True)


def _newton_step(shares: Tensor, gradients: Tensor, T: float, radii: Tensor) -> Tensor:
    """(μ + BᵀB)⁻¹g by Woodbury's identity, where μ = |g|/radius keeps the step within its radius.

    g is the soft minimum's gradient, and −BᵀB its Hessian if the functions are linear. That is enough to follow the
    ridge between walls that nearly face each other, on which plain ascent zigzags.
    """
    g = (shares * gradients).sum(1)
    B = (shares / T).sqrt() * (gradients - g[:, None])
    damping = g.norm(dim=1, keepdim=True) / radii
    system = B @ B.mT + torch.diag_embed(damping.expand(B.shape[:2]))
    multipliers, _ = torch.linalg.solve_ex(system, (B * g[:, None]).sum(2, keepdim=True))
    step = (g - (B * multipliers).sum(1)) / damping
    return torch.where(step.isfinite(), step, 0)  # at a stationary point μ is zero, and the system singular
