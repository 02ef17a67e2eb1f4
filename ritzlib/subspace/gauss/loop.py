"""Up to three dimensions: solve, estimate, refine. The two trial spaces differ only in how they do each."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ritzlib.numerics.control import Control
from ritzlib.subspace.estimate import Estimate

WORK = 30.0  # for one solve. The unit is about a second on one core, but is counted from sizes, so that runs repeat
POLISH = 0.2  # the share of the work that may go into the last two digits
WIDTH = 2000  # the most functions in a sine layer, or on one axis, by default
MOST_ROUNDS = 100


@dataclass(frozen=True)
class Goal:
    """The `k` lowest eigenvalues to `tol` of the spectrum's scale, from `count` ≥ k Ritz pairs."""

    k: int
    count: int
    tol: float


@dataclass
class Budget:
    """The work that is left. A trial space subtracts what it spends, and stops early if `control` is interrupted."""

    left: float
    control: Control


class TrialSpace(Protocol):
    """A finite set of functions, together with the problem and the goal that it serves."""

    @property
    def size(self) -> int:
        """The number of functions."""

    def solve(self, budget: Budget) -> Estimate:
        """The Ritz pairs, and the parts of their errors."""

    def is_enough(self, estimate: Estimate) -> bool:
        """Whether this space's own `estimate` meets the goal, and leaves no feature of a coefficient unexplored."""

    def refined(self, estimate: Estimate, budget: Budget) -> "TrialSpace | None":
        """A space that should lower the error, or None if there is none that the budget can pay for."""


def refine_until(space: TrialSpace, goal: Goal, budget: Budget, unit: float) -> Estimate:
    """Refine `space` until it is enough, or the budget is spent. `unit` turns values into the user's eigenvalues."""
    control, reserve = budget.control, (1 - POLISH) * budget.left
    estimates: list[Estimate] = []
    sizes, is_enough = [], False
    for _ in control.steps(0, MOST_ROUNDS, "refining", at_least=1):
        try:
            with control.abortable(bool(estimates)):  # Ctrl-C drops this round, if there is an earlier one to return
                estimate = space.solve(budget)
        except KeyboardInterrupt:
            if not estimates:
                raise
            control.interruption = control.interruption or "training was interrupted"
            break
        except np.linalg.LinAlgError:
            if not estimates:
                raise
            estimates[-1].doubts.append("a finer solve broke down: the coefficients span too many orders of magnitude")
            break
        estimates.append(estimate)
        sizes.append(space.size)
        control.report(lambda: unit * estimates[-1].values)
        if is_enough := space.is_enough(estimate):
            break
        nearly_there = estimate.meets(goal.k, min(100 * goal.tol, 1e-6)) and not estimate.doubts
        finer = space.refined(estimate, Budget(budget.left - (reserve if nearly_there else 0), control))
        if finer is None:
            break
        space = finer
    best = estimates[-1] if is_enough else _best(estimates, goal.k)
    values = np.array([estimate.values[: goal.k] for estimate in estimates])
    best.history = {"step": np.arange(len(sizes)), "units": np.array(sizes), "eigenvalues": values}
    return best


def _best(estimates: list[Estimate], k: int) -> Estimate:
    """The one with the smallest bars, among those that no later estimate contradicts."""
    best = estimates[-1]
    for index in reversed(range(len(estimates) - 1)):
        earlier = estimates[index]
        agrees = all(_agree(earlier, later, k) for later in estimates[index + 1 :])
        if agrees and earlier.doubts == best.doubts and earlier.errors[:k].max() < best.errors[:k].max():
            best = earlier
    return best


def _agree(earlier: Estimate, later: Estimate, k: int) -> bool:
    """A later space has seen more, so its values must lie within the earlier bars."""
    return bool((abs(earlier.values - later.values) <= earlier.errors)[:k].all())
