"""Where the integrals of the loss are sampled: the paper's uniform points, or our adaptive ones."""

import math

import torch
from torch import Tensor

from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import BINS, Sampler, Walls
from ritzlib.own.points import draw_own_points
from ritzlib.penalized.factor import forms_with_factor
from ritzlib.penalized.settings import Settings
from ritzlib.problem import Domain, Problem

REFIT_EVERY = 100  # steps; enough batches to fill the histograms' bins


def uniform_share(domain: Domain) -> float:
    """The share of each axis's histogram that stays uniform. It falls with d, or few points would be near the modes."""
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
    """Draws the batches that the `settings` ask for: fresh ones, or subsets of one fixed pool.

    The weights are divided by `mean_mass`, so that a network with values of order one has a norm of order one.
    """

    def __init__(
        self, problem: Problem, settings: Settings, eps1: float, mean_mass: float, generator: torch.Generator
    ) -> None:
        self.problem, self.settings, self.generator = problem, settings, generator
        self.eps1, self.mean_mass = eps1, mean_mass
        self.adaptive = settings.sampling == "adaptive" and not settings.pool
        self.sampler = Sampler(problem.domain, generator, sobol=settings.sobol and not settings.pool)
        self.pool = self._fresh(*settings.pool) if settings.pool else None

    def batch(self) -> Forms:
        n, m = self.settings.points, self.settings.boundary_points
        if self.pool is None:
            return self._fresh(n, m)
        return self.pool.rows(self._subset(n, len(self.pool.x)), self._subset(m, len(self.pool.wall_x)))

    def follow(self, importance: Tensor, step: int) -> None:
        """Move later batches toward the points (n,) of the last one that mattered most."""
        self.sampler.observe(importance)
        if (step + 1) % REFIT_EVERY == 0:
            self.sampler.refit(uniform_share(self.problem.domain))

    def _fresh(self, n: int, m: int) -> Forms:
        if callable(self.settings.sampling):
            x, weights = draw_own_points(self.settings.sampling, self.problem.domain, n, self.generator)
        elif self.adaptive:
            x, weights = self.sampler.interior(n)
        else:
            x, weights = self.sampler.uniform(n, self.settings.core_points)
        walls = self.sampler.walls(_wall_count(self.problem, self.eps1, m))
        walls = walls._replace(weights=walls.weights / self.mean_mass)
        return forms_on(self.problem, x, weights / self.mean_mass, walls, self.eps1)

    def _subset(self, n: int, pool_size: int) -> Tensor:
        if n >= pool_size:
            return torch.arange(pool_size, device=self.generator.device)
        return torch.randint(pool_size, (n,), generator=self.generator, device=self.generator.device)
