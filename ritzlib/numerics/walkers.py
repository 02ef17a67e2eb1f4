"""Metropolis walkers that follow a density q, known up to a factor, in any dimension and domain.

A proposal leaves a rough model g of q invariant: a mixture of Student's t distributions, with one component for each
well. It is accepted with the ratio of q/g. Where g is good, moves are long in any dimension; and a move may land in
another well. This is the preconditioned Crank–Nicolson proposal (Cotter, Roberts, Stuart and White, Statist. Sci. 28,
2013), with the heavier tails of t.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like

LogDensity = Callable[[Tensor], Tensor]  # points (n, d) to log q (n,), which is −∞ outside the domain

ACCEPTANCE = 0.4  # the rate that the step size is tuned to
JUMPS = 0.25  # the share of the proposals that choose their component anew
PRIOR_WALKERS = 512  # in a new fit of the mixture, the old one counts as this many walkers
BURN_IN_ROUNDS = 4  # between two tests for equilibrium
UNCORRELATED = 0.1  # a correlation that is small enough, and still above the noise of 2048 walkers
MOST_MOVES = 256  # to reach equilibrium, and again to lose the correlation


def tempering(dim: int) -> float:
    """The power τ for walkers on q = (ρu²)^τ. The residual lives in the tails, which need more points than u² gives.

    For a Gaussian, the weights ρu²/q leave the share (1 − (1 − τ)²)^(d/2) of the points effective. This τ keeps half.

    >>> round((1 - (1 - tempering(40)) ** 2) ** 20, 1)
    0.5
    """
    return 1 - min(0.4, math.sqrt(1.3 / dim))


@dataclass
class Mixture:
    """Equal shares of the distributions of mean + root · z, where z has Student's t distribution and unit variance.

    `means` is (components, d), and the Cholesky factors `roots` are (components, d, d). `periods` (d,) is zero on an
    axis that is not periodic; on one that is, each component is cut off half a period from its mean. Another axis with
    two finite `ends` (2, d) is first mapped onto the whole line by the normal quantile function (the probit), so that
    no proposal lands beyond a wall. The means and roots are in these coordinates y.

    With the `orders` of a `Symmetry`, each component has a *copy* for each permutation of the axes, and g is symmetric.
    Copy number p · components + c is component c at the points ``x[:, orders[p]]``.
    """

    means: Tensor
    roots: Tensor
    periods: Tensor
    ends: Tensor | None = None
    orders: np.ndarray | None = None

    @classmethod
    def around(cls, centers: Tensor, roots: Tensor, periods: Tensor, ends: Tensor) -> "Mixture":
        """The mixture for `centers` and `roots` that are given in the coordinates x."""
        mixture = cls(centers, roots, periods, ends if (ends.isfinite().all(0) & (periods == 0)).any() else None)
        steps = roots.norm(dim=2) / 10
        dy_dx = (mixture.to_probit(centers + steps)[0] - mixture.to_probit(centers - steps)[0]) / (2 * steps)
        return cls(mixture.to_probit(centers)[0], dy_dx[..., None] * roots, periods, mixture.ends)

    def to_probit(self, x: Tensor) -> tuple[Tensor, Tensor | float]:
        """The coordinates y (n, d) of points x, and log |det ∂y/∂x| (n,)."""
        if self.ends is None:
            return x, 0.0
        (lower, upper), bounded = self.ends, self.ends.isfinite().all(0) & (self.periods == 0)
        y = 2**0.5 * ((2 * x - lower - upper) / (upper - lower)).clamp(-1 + 1e-15, 1 - 1e-15).erfinv()
        log_jacobians = y.square() / 2 + ((2 * math.pi) ** 0.5 / (upper - lower)).log()
        return torch.where(bounded, y, x), torch.where(bounded, log_jacobians, 0).sum(1)

    def from_probit(self, y: Tensor) -> Tensor:
        """The points x (n, d) with the coordinates y."""
        if self.ends is None:
            return y
        (lower, upper), bounded = self.ends, self.ends.isfinite().all(0) & (self.periods == 0)
        return torch.where(bounded, lower + (upper - lower) * torch.special.ndtr(y), y)

    @property
    def freedom(self) -> int:
        """The degrees of freedom. With these, ‖z‖² scatters about twice as much as a Gaussian's, in any dimension."""
        return self.means.shape[1] + 4

    @cached_property
    def _inverses(self) -> Tensor:
        identity = torch.eye(self.means.shape[1]).to(self.means)
        return torch.linalg.solve_triangular(self.roots, identity, upper=False)

    @cached_property
    def _frequencies(self) -> Tensor:
        return torch.where(self.periods > 0, 1 / self.periods, 0)

    @cached_property
    def _orders(self) -> Tensor:
        return like(np.arange(self.means.shape[1])[None] if self.orders is None else self.orders, self.means).long()

    @property
    def copies(self) -> int:
        return len(self._orders) * len(self.means)

    def in_first_period(self, x: Tensor, center: np.ndarray) -> Tensor:
        """The points (n, d), moved by whole periods to within half a period of the `center`."""
        return x - self.periods * ((x - like(center, x)) * self._frequencies).round()

    def _shortest(self, offsets: Tensor) -> Tensor:
        """The shortest offsets (..., d) that lead to the same points."""
        return torch.addcmul(offsets, (offsets * self._frequencies).round_(), self.periods, value=-1)

    def points_at(self, z: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
        """The points (n, d) for z (n, d) in these `copies` (n,), and which lie within half a period of the mean."""
        orders, components = self._orders[copies // len(self.means)], copies % len(self.means)
        offsets = _pick(z @ self.roots.mT, components)
        x = self.from_probit(self.means.index_select(0, components) + offsets)
        return x.scatter(1, orders, x), (offsets * self._frequencies).abs_().amax(1) < 0.5

    def by_copy(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For points (n, d), their z (copies, n, d), and the logarithms (copies, n) of the terms of g."""
        dim, nu = self.means.shape[1], self.freedom
        y, log_jacobians = self.to_probit(x)
        images = torch.stack([y, *(y[:, order] for order in self._orders[1:])])
        z = self._shortest(images[:, None] - self.means[:, None]) @ self._inverses.mT
        constant = math.lgamma((nu + dim) / 2) - math.lgamma(nu / 2) - dim / 2 * math.log((nu - 2) * math.pi)
        log_volumes = self.roots.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True) + math.log(self.copies)
        logs = constant - log_volumes + log_jacobians - (nu + dim) / 2 * torch.log1p(z.square().sum(3) / (nu - 2))
        return z.flatten(0, 1), logs.flatten(0, 1)

    def log_density(self, x: Tensor) -> Tensor:
        """log g (n,)."""
        return self.by_copy(x)[1].logsumexp(0)

    def component_of(self, x: Tensor) -> Tensor:
        """The component (n,) that each point most likely belongs to."""
        return self.assign(x)[0]

    def assign(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each point's most likely component (n,), and the point (n, d), permuted into that component's first copy."""
        copies = self.by_copy(x)[1].max(0).indices
        return copies % len(self.means), x.gather(1, self._orders[copies // len(self.means)])

    def fitted_to(self, x: Tensor) -> "Mixture":
        """Each component moved toward the mean and covariance of its points. One without points stays."""
        components, x = self.assign(x)
        members = (components == torch.arange(len(self.means), device=x.device)[:, None])[..., None]
        offsets = self._shortest(self.to_probit(x)[0] - self.means[:, None]) * members
        counts = members.sum(1, keepdim=True) + PRIOR_WALKERS
        shifts = offsets.sum(1, keepdim=True) / counts
        squares = offsets.mT @ offsets + PRIOR_WALKERS * self.roots @ self.roots.mT
        covariances = squares / counts - shifts.mT @ shifts
        roots, failed = torch.linalg.cholesky_ex(covariances)
        return replace(self, means=self.means + shifts[:, 0], roots=roots.where(failed[:, None, None] == 0, self.roots))


def _pick(by_component: Tensor, components: Tensor) -> Tensor:
    """Row i of `by_component[components[i]]`, for each i."""
    n = len(components)
    return by_component.flatten(0, 1).index_select(0, components * n + torch.arange(n, device=components.device))


@dataclass
class Walkers:
    """Independent Markov chains at the points `x` (n, d), in float64. The `step_size` is at most 1.

    They do not wrap around a periodic axis, so the density must be periodic itself.

    Examples
    --------
    >>> x = torch.zeros(4000, 1, dtype=torch.float64)
    >>> walkers = Walkers(x, Mixture(x[:1], 1 + x[:1, None], x[0]), torch.Generator().manual_seed(0))
    >>> walkers.burn_in(lambda x: -(x[:, 0] - 5).abs(), rounds=30)
    >>> round(float(walkers.x.mean())), round(float(walkers.x.var()))
    (5, 2)
    """

    x: Tensor
    mixture: Mixture
    generator: torch.Generator
    step_size: Tensor | float = 0.5
    acceptance: Tensor | float = ACCEPTANCE  # of the last move

    @classmethod
    def at(cls, groups: list[Tensor], bounds: tuple[np.ndarray, np.ndarray], generator: torch.Generator) -> "Walkers":
        """Walkers at these points, with a component for each group (n, d). `bounds` are the domain's corners."""
        means = torch.stack([x.mean(0) for x in groups])
        roots = torch.stack([x.std(0).diag() for x in groups])
        mixture = Mixture.around(means, roots, torch.zeros_like(means[0]), like(np.stack(bounds), means))
        return cls(torch.cat(groups), mixture, generator)

    def move(self, log_density: LogDensity, times: int = 1, log_q: Tensor | None = None) -> Tensor:
        """Take Metropolis steps. Returns log q at the new points; pass it back as `log_q` while q stays the same."""
        log_q = log_density(self.x) if log_q is None else log_q
        for _ in range(times):
            proposed, log_ratio = self._propose()
            log_q_there = log_density(proposed)
            accepted = self._uniform(len(self.x)).log() < log_q_there - log_q + log_ratio
            self.x = torch.where(accepted[:, None], proposed, self.x)
            log_q = torch.where(accepted, log_q_there, log_q)
            self.acceptance = accepted.double().mean()
        return log_q

    def adapt(self) -> None:
        """Fit the mixture and the step size to the walkers. An average is exact only over moves without this."""
        self.mixture = self.mixture.fitted_to(self.x)
        self.step_size = (self.step_size * torch.as_tensor(self.acceptance - ACCEPTANCE).exp()).clamp(max=1)

    def burn_in(self, log_density: LogDensity, rounds: int) -> None:
        """Burn in: move and adapt, so that the walkers forget where they began."""
        log_q = None
        for _ in range(rounds):
            log_q = self.move(log_density, 2, log_q)
            self.adapt()

    def equilibrate(self, log_density: LogDensity) -> int:
        """Burn in from any start. Returns the correlation time in moves, which is `MOST_MOVES` if they do not mix.

        The burn-in ends once the mean of log q is steady within its noise. The walkers then move until they are
        uncorrelated with where they were, and as long again.
        """
        log_q = log_density(self.x)
        for _ in range(MOST_MOVES // (2 * BURN_IN_ROUNDS)):
            self.burn_in(log_density, BURN_IN_ROUNDS)
            before, log_q = log_q, log_density(self.x)
            change = log_q - before
            if change.mean().abs() <= 2 * change.std() / math.sqrt(len(change)):
                break
        start, moves = self._ranks(log_q), 0
        while moves < MOST_MOVES and (start * self._ranks(log_q)).mean(0).max() > UNCORRELATED:
            log_q = self.move(log_density, 2, log_q)
            moves += 2
        self.move(log_density, moves, log_q)
        return moves

    def collect(self, log_density: LogDensity, n: int, moves: int) -> tuple[Tensor, Tensor]:
        """At least n points, and log q there: the positions of all the walkers after every so many `moves`."""
        points, logs, log_q = [], [], None
        for _ in range(math.ceil(n / len(self.x))):
            log_q = self.move(log_density, moves, log_q)
            points.append(self.x)
            logs.append(log_q)
        return torch.cat(points), torch.cat(logs)

    def chosen(self, count: int, log_weights: Tensor) -> "Walkers":
        """`count` walkers, drawn by these weights without replacement. They repeat if too few have any weight."""
        keys = log_weights + self._gumbel(len(self.x))
        best = keys.topk(min(count, int(keys.isfinite().sum()))).indices
        return replace(self, x=self.x[best.sort().values]).repeated(count)

    def in_components(self, components: list[int]) -> "Walkers":
        """As many walkers, in these components of the mixture only."""
        stay = torch.isin(self.mixture.component_of(self.x), torch.tensor(components, device=self.x.device))
        mixture = replace(self.mixture, means=self.mixture.means[components], roots=self.mixture.roots[components])
        return replace(self, x=self.x[stay] if stay.any() else self.x, mixture=mixture).repeated(len(self.x))

    def repeated(self, count: int) -> "Walkers":
        """`count` walkers, which are copies of these until they have moved."""
        return replace(self, x=self.x[torch.arange(count, device=self.x.device) % len(self.x)])

    def log_integral(self, log_density: LogDensity, rounds: int) -> float:
        """log ∫q, by bridge sampling: the mean of √(q/g) over draws from g, over that of √(g/q) over the walkers.

        Both means have a finite variance, whatever q is (Meng and Wong, Statistica Sinica 6, 1996).
        """
        from_g, from_q, log_q = [], [], None
        for _ in range(rounds):
            x, valid = self._draw()
            from_g.append(torch.where(valid, log_density(x) - self.mixture.log_density(x), -math.inf))
            log_q = self.move(log_density, 1, log_q)
            from_q.append(self.mixture.log_density(self.x) - log_q)
        above, below = ((torch.cat(ratios) / 2).logsumexp(0) for ratios in (from_g, from_q))
        return float(above - below)

    def _propose(self) -> tuple[Tensor, Tensor]:
        """New points, and log g(old)/g(new).

        A t variable is a Gaussian whose variance is random. So draw the component and that variance given the old
        point, and take the Gaussian step z ← √(1 − s²) z + s · noise.
        """
        mixture, (n, dim) = self.mixture, self.x.shape
        z, log_terms = mixture.by_copy(self.x)
        copies = (log_terms + self._gumbel(*log_terms.shape)).max(0).indices
        z = _pick(z, copies)
        variances = (mixture.freedom - 2 + z.square().sum(1, keepdim=True)) / self._chi_square(mixture.freedom + dim)
        s = (self.step_size * (0.1 + 2 * self._uniform(n, 1))).clamp(max=1)  # of all lengths: a cusp needs short ones
        z = (1 - s**2).sqrt() * z + s * variances.sqrt() * self._normal(n, dim)
        copies = torch.where(self._uniform(n) < JUMPS, self._random_copies(), copies)
        proposed, valid = mixture.points_at(z, copies)
        return proposed, torch.where(valid, log_terms.logsumexp(0) - mixture.log_density(proposed), -math.inf)

    def _ranks(self, log_q: Tensor) -> Tensor:
        """The ranks (n, d + 1) of the coordinates and of log q, standardised for Spearman's correlation."""
        x = self.mixture.in_first_period(self.x, np.zeros(self.x.shape[1]))
        variables = torch.column_stack([x, log_q.round(decimals=3)]).T.contiguous()  # a flat q has only noise
        ranks = torch.searchsorted(variables.sort().values, variables).T.double()
        return (ranks - ranks.mean(0)) / (ranks.std(0) + 1e-300)

    def _draw(self) -> tuple[Tensor, Tensor]:
        """Independent points from g, as many as there are walkers, and which lie within half a period."""
        nu = self.mixture.freedom
        z = self._normal(*self.x.shape) * ((nu - 2) / self._chi_square(nu)).sqrt()
        return self.mixture.points_at(z, self._random_copies())

    def _random_copies(self) -> Tensor:
        return (self._uniform(len(self.x)) * self.mixture.copies).long()

    def _gumbel(self, *shape: int) -> Tensor:
        """Noise for the Gumbel-max trick: the largest of log weight + noise is drawn with the weight's probability."""
        return -(-self._uniform(*shape).log()).log()

    def _chi_square(self, freedom: int) -> Tensor:
        return torch._standard_gamma(torch.full_like(self.x[:, :1], freedom / 2), self.generator) * 2

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=torch.float64, device=self.x.device)

    def _normal(self, *shape: int) -> Tensor:
        """Drawn in float32, which is several times as fast."""
        return torch.randn(shape, generator=self.generator, dtype=torch.float32, device=self.x.device).double()
