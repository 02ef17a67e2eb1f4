"""Where the integrals of the loss are sampled: the paper's uniform points, our adaptive ones, or the user's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import seeded
from ritzlib.penalized.penalties import Penalties
from ritzlib.problem import Domain, Problem

Sampling = Callable[[int, torch.Generator], tuple[Any, Any]]
REFIT_EVERY = 100  # steps


def uniform_share(domain: Domain) -> float:
    """Of each axis's histogram. In high dimension a large one would leave few points where the modes live."""
    return 0.5 if domain.dim <= 3 else 0.2


def bubble_sampler(domain: Domain, generator: torch.Generator) -> Sampler:
    """A sampler that follows the square of the domain's rough guess at the ground state."""
    sampler = Sampler(domain, generator)
    for _ in range(3):
        x, weights = sampler.interior(2**14)
        sampler.observe(weights * domain.bubble(x) ** 2)
        sampler.refit(uniform_share(domain), memory=0)
    return sampler


class Points:
    """Draws the batches that `method` asks for: fresh ones, or subsets of one fixed pool."""

    def __init__(self, problem: Problem, method: Any, penalties: Penalties, generator: torch.Generator) -> None:
        self.problem, self.method, self.penalties, self.generator = problem, method, penalties, generator
        self.adaptive = method.sampling == "adaptive" and not method.pool
        self.sampler = Sampler(problem.domain, generator, sobol=method.sobol and not method.pool)
        self.pool = self._fresh(*method.pool) if method.pool else None

    def batch(self) -> Forms:
        n, m = self.method.points, self.method.boundary_points
        if self.pool is None:
            return self._fresh(n, m)
        return self.pool.rows(self._subset(n, len(self.pool.x)), self._subset(m, len(self.pool.wall_x)))

    def follow(self, importance: Tensor, step: int) -> None:
        """Move later batches toward the points (n,) of the last one that mattered most."""
        self.sampler.observe(importance)
        if (step + 1) % REFIT_EVERY == 0:
            self.sampler.refit(uniform_share(self.problem.domain))

    def _fresh(self, n: int, m: int) -> Forms:
        if callable(self.method.sampling):
            x, weights = _own_points(self.method.sampling, self.problem.domain, n, self.generator)
        elif self.adaptive:
            x, weights = self.sampler.interior(n)
        else:
            x, weights = self.sampler.uniform(n, self.method.core_points)
        walls = self.sampler.walls(m)
        # Over the mean density, a network with values of order one has a norm of order one.
        walls = walls._replace(weights=walls.weights / self.penalties.mean_density)
        return Forms.on(self.problem, x, weights / self.penalties.mean_density, walls, self.penalties.eps1)

    def _subset(self, n: int, pool_size: int) -> Tensor:
        if n >= pool_size:
            return torch.arange(pool_size, device=self.generator.device)
        return torch.randint(pool_size, (n,), generator=self.generator, device=self.generator.device)


def _own_points(sampling: Sampling, domain: Domain, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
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
