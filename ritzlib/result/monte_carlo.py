"""Integrals and samples above three dimensions, from the Metropolis walkers that the modes offer."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.walkers import MOST_MOVES, LogDensity, Walkers, tempering
from ritzlib.problem.coefficient import Coefficient
from ritzlib.result.density import Density, Integrals, Moments, NoMassError, Rule, values_at
from ritzlib.result.doubts import Doubt

WALKERS = 2048
GROUPS = 32  # of walkers, whose scatter gives an integral's error
POINTS = 64 * WALKERS  # for an integral
MOVES = 3  # between two points that one walker gives to an integral
NORMALISING_ROUNDS = 8  # draws of all the walkers, which give ∫q to about 1%
NOT_MIXING = Doubt(
    "walkers do not mix", "the walkers do not cross between all the modes' peaks or wells, so their shares may be wrong"
)
NOT_ORTHONORMAL = Doubt(
    "not orthonormal", "the modes are far from orthonormal on the walkers: a well was missed, or ρ is another"
)


def sample(density: Density, n: int, seed: int) -> tuple[np.ndarray, list[Doubt]]:
    """n nearly independent points (n, d) from the density, and the reasons not to trust them."""
    walkers, target = _start(density, 1.0, seed)
    correlation_time = walkers.equilibrate(target)
    x, _ = walkers.collect(target, n, correlation_time)
    return _in_domain(density, walkers, x[:n]), _mixing_doubts(correlation_time)


def rule(density: Density, n: int, seed: int, normalised: bool = False) -> Rule:
    """At least n points from q = p^τ, which also visits the tails of the density p, with the weights 1/q.

    The weights are right up to one factor. For `normalised` ones that factor, ∫q, is estimated too.
    """
    walkers, target = _start(density, tempering(density.dim), seed)
    correlation_time = walkers.equilibrate(target)
    x, log_q = walkers.collect(target, n, MOVES)
    log_integral = walkers.log_integral(target, NORMALISING_ROUNDS) if normalised else 0.0
    log_weights = log_integral - log_q.numpy() - math.log(len(x))
    return Rule(_in_domain(density, walkers, x), log_weights, _mixing_doubts(correlation_time))


def integrate(density: Density, f: Coefficient, seed: int) -> Integrals:
    """The integrals of f. Their error is three standard errors, by the jackknife over groups of walkers."""
    x, log_weights, doubts = rule(density, POINTS, seed)
    log_p, v = density.at(x)
    log_masses = log_p + log_weights
    u = v * np.exp((log_masses - log_masses.max()) / 2)[:, None]
    fu = values_at(f, x, log_p > -np.inf)[:, None] * u

    # All the points of one walker fall into one group, so the groups are independent.
    u, fu = (part.reshape(-1, GROUPS, part.shape[1]).swapaxes(0, 1) for part in (u, fu))
    groups = Moments(u.swapaxes(1, 2) @ u, u.swapaxes(1, 2) @ fu, (fu**2).sum(1))
    total = Moments(*(part.sum(0) for part in groups))
    without_one = Moments(*map(np.subtract, total, groups)).elements()
    standard_error = math.sqrt(GROUPS - 1) * without_one.std(0)

    masses = np.linalg.eigvalsh(total.mass)  # all equal for orthonormal modes
    if not masses[0] > masses[-1] / 2:
        doubts.append(NOT_ORTHONORMAL)
    return Integrals(total, 3 * standard_error, doubts)


def _start(density: Density, power: float, seed: int) -> tuple[Walkers, LogDensity]:
    """`WALKERS` of the modes' walkers, chosen where q = p^power is large, and the function log q."""
    walkers = density.modes.walkers(torch.Generator().manual_seed(seed))
    target = partial(_log_target, density, power, walkers)
    log_q = target(walkers.x)
    if not log_q.isfinite().any():
        raise NoMassError
    return walkers.chosen(WALKERS, log_q), target


def _log_target(density: Density, power: float, walkers: Walkers, x: Tensor) -> Tensor:
    log_p, _ = density.at(_in_domain(density, walkers, x))
    return power * torch.from_numpy(log_p)


def _in_domain(density: Density, walkers: Walkers, x: Tensor) -> np.ndarray:
    return walkers.mixture.in_first_period(x, density.modes.domain.center).numpy()


def _mixing_doubts(correlation_time: int) -> list[Doubt]:
    return [NOT_MIXING] if correlation_time >= MOST_MOVES else []
