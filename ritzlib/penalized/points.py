"""Where the integrals of the loss are sampled: the paper's uniform points, our adaptive ones, or the user's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import BINS, Sampler, Walls
from ritzlib.numerics.tensors import seeded
from ritzlib.penalized.factor import forms_with_factor
from ritzlib.problem import Domain, Problem

Sampling = Callable[[int, torch.Generator], tuple[Any, Any]]
REFIT_EVERY = 100  # steps


def uniform_share(domain: Domain) -> float:
    """Of each axis's histogram. A point has this chance on each axis to stray from the modes, so it falls with d."""
    return min(0.5, 2 / domain.dim)


def bubble_sampler(problem: Problem, generator: torch.Generator) -> Sampler:
    """A sampler that follows the square of the domain's bubble, its rough guess at the ground state.

    That square is a product over the chart's coordinates, so each histogram is its profile along one coordinate.
    """
    domain, sampler = problem.domain, Sampler(problem.domain, generator)
    midpoints = (torch.arange(BINS).to(sampler.probabilities) + 0.5) / BINS
    profiles = []
    for axis in range(domain.chart_dim):
        t = midpoints.new_full((BINS, domain.chart_dim), 0.6)  # any point but the centre, where a ball has no direction
        t[:, axis] = midpoints
        x, jacobian = domain.chart(t)
        profile = jacobian * domain.bubble(x, problem.dirichlet) ** 2
        profiles.append(profile / profile.sum())
    sampler.use((1 - uniform_share(domain)) * torch.stack(profiles) + uniform_share(domain) / BINS)
    return sampler


def forms_on(problem: Problem, x: Tensor, weights: Tensor, walls: Walls, eps1: float) -> Forms:
    """The problem's forms on these points, with the penalty ε₁ on Dirichlet walls, or with the factor if it is ∞."""
    if eps1 == math.inf:
        return forms_with_factor(problem, x, weights, walls)
    return Forms.on(problem, x, weights, walls, eps1)


def draw_forms(problem: Problem, sampler: Sampler, n: int, eps1: float) -> Forms:
    """The forms on n new interior points, and half as many on the walls."""
    return forms_on(problem, *sampler.interior(n), sampler.walls(_wall_count(problem, eps1, n // 2)), eps1)


def _wall_count(problem: Problem, eps1: float, wanted: int) -> int:
    """Where the factor vanishes on every wall there is no boundary term, and one point keeps the shapes."""
    return 1 if eps1 == math.inf and problem.dirichlet.all() else wanted


class Points:
    """Draws the batches that `method` asks for: fresh ones, or subsets of one fixed pool.

    The weights are divided by `mean_mass`, so that a network with values of order one has a norm of order one.
    """

    def __init__(
        self, problem: Problem, method: Any, eps1: float, mean_mass: float, generator: torch.Generator
    ) -> None:
        self.problem, self.method, self.generator = problem, method, generator
        self.eps1, self.mean_mass = eps1, mean_mass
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
        walls = self.sampler.walls(_wall_count(self.problem, self.eps1, m))
        walls = walls._replace(weights=walls.weights / self.mean_mass)
        return forms_on(self.problem, x, weights / self.mean_mass, walls, self.eps1)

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
