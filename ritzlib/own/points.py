"""A user's own rule for the interior points, and its checks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.tensors import seeded
from ritzlib.problem import Domain

Sampling = Callable[[int, torch.Generator], tuple[Any, Any]]


def draw_own_points(sampling: Sampling, domain: Domain, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The user's points in float64, with their weights made relative to the volume."""
    x, weights = (
        torch.as_tensor(part, dtype=torch.float64, device=generator.device) for part in sampling(n, generator)
    )
    return x.detach(), weights.detach().flatten() / math.exp(domain.log_volume)


def check_sampling(sampling: Sampling, domain: Domain, n: int, device: torch.device) -> None:
    """Refuse points outside the domain, and weights that do not add up to its volume within their own scatter."""
    generator = torch.Generator(device).manual_seed(0)
    with seeded(0, device=device):
        totals = np.array([_checked_draw(sampling, domain, n, generator)[1].sum() for _ in range(16)])
    volume = math.exp(domain.log_volume)
    standard_error = totals.std(ddof=1) / math.sqrt(len(totals))
    if abs(totals.mean() - volume) > 0.01 * volume + 6 * standard_error:
        raise ValueError(
            f"sampling gives weights that add up to {totals.mean():.6g}, but the domain's volume is {volume:.6g}; "
            "a point drawn with probability density p has the weight 1/(n p)"
        )


def follows_seed(sampling: Sampling, domain: Domain, n: int, device: torch.device) -> bool:
    """Whether two draws with one seed are the same."""

    def draw() -> tuple[np.ndarray, ...]:
        with seeded(0, device=device):
            return _checked_draw(sampling, domain, n, torch.Generator(device).manual_seed(0))

    return all(map(np.array_equal, draw(), draw()))


def _checked_draw(sampling: Sampling, domain: Domain, n: int, generator: torch.Generator) -> tuple[np.ndarray, ...]:
    try:
        drawn = sampling(n, generator)
    except Exception as error:
        raise ValueError(f"sampling({n}, generator) failed: {error!r}") from error
    if not isinstance(drawn, tuple | list) or len(drawn) != 2:
        raise TypeError("sampling must return a pair: the points (n, d) and their weights (n,)")
    x, weights = checks.array("sampling's points", drawn[0]), checks.array("sampling's weights", drawn[1])
    if x.ndim != 2 or x.shape[1] != domain.dim or weights.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(
            f"sampling must give points of shape (n, {domain.dim}) and weights of shape (n,), "
            f"but gave {x.shape} and {weights.shape}"
        )
    outside = ~domain.contains(x)
    if outside.any():
        raise ValueError(f"sampling gives the point {x[outside][0].tolist()}, which is outside the domain")
    return x, weights.ravel()
