"""The adaptive loop: solve, estimate, refine. The two trial spaces differ only in how they do each."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ritzlib.numerics.control import Control
from ritzlib.result import Doubt
from ritzlib.subspace.estimate import Estimate

WIDTH = 2000  # the most sines, or the most polynomials on one axis, by default
MOST_ROUNDS = 100  # halving a cell reaches a float's rounding in 52
NEARLY_MET = 100  # times `tol`: within that, only the last two digits are missing
GOOD_ERROR = 1e-6  # of the scale; a larger error is worth the whole budget, whatever the `tol`
LAST_DIGITS_SHARE = 0.2  # of the budget: once that is spent, the last two digits are not worth more


@dataclass(frozen=True)
class Settings:
    """Find the `k` lowest eigenvalues to `tol` of the spectrum's scale, from `count` > k Ritz pairs.

    The other fields are those of `Subspace`.
    """

    k: int
    count: int
    tol: float
    width: int = WIDTH
    steps: int | None = None
    corners: bool = True
    normal_modes: bool = True


@dataclass
class Budget:
    """The work that is left. A trial space subtracts what it spends, and stops early if `control` is interrupted.

    The default budget is 1, about half a minute on one core. Operations are counted, not timed, so that runs repeat.
    """

    left: float
    control: Control


class TrialSpace(Protocol):
    """A finite set of functions, together with the problem and the settings that it serves."""

    @property
    def size(self) -> int:
        """The number of functions."""

    def solve(self, budget: Budget) -> Estimate:
        """The Ritz pairs, and the parts of their errors."""

    def is_converged(self, estimate: Estimate) -> bool:
        """Whether this space's own `estimate` meets the tolerance, and no unresolved feature could hide a mode."""

    def refined(self, estimate: Estimate, budget: Budget) -> "TrialSpace | None":
        """A space that should lower the error, or None if there is none that the budget can pay for."""


def refine_until_converged(space: TrialSpace, settings: Settings, budget: Budget, unit: float) -> Estimate:
    """Refine `space` until it has converged or the budget is spent. `unit` turns values into the user's eigenvalues."""
    control = budget.control
    reserve = (1 - LAST_DIGITS_SHARE) * budget.left
    estimates: list[Estimate] = []
    sizes = []
    converged = False
    while len(estimates) < MOST_ROUNDS and not (estimates and control.interrupted):
        control.progress.begin(f"solving and refining, round {len(estimates) + 1}")
        estimate = _next_estimate(space, budget, estimates[-1]) if estimates else space.solve(budget)
        if estimate is None:
            break
        estimates.append(estimate)
        sizes.append(space.size)
        control.report(lambda: unit * estimates[-1].values)
        converged = space.is_converged(estimate)
        if converged:
            break
        nearly_met = estimate.meets(settings.k, min(NEARLY_MET * settings.tol, GOOD_ERROR)) and not estimate.doubts
        finer = space.refined(estimate, Budget(budget.left - reserve, control) if nearly_met else budget)
        if finer is None:
            break
        space = finer
    best = estimates[-1] if converged else _best(estimates, settings.k)
    values = np.array([estimate.values[: settings.k] for estimate in estimates])
    best.history = {"step": np.arange(len(sizes)), "units": np.array(sizes), "eigenvalues": values}
    return best


def _next_estimate(space: TrialSpace, budget: Budget, last: Estimate) -> Estimate | None:
    """Solve in a refined space. After Ctrl-C or a breakdown there is none, and the `last` estimate has to do."""
    control = budget.control
    try:
        with control.abortable(True):
            return space.solve(budget)
    except KeyboardInterrupt:
        control.interruption = control.interruption or "training was interrupted"
    except (np.linalg.LinAlgError, torch.linalg.LinAlgError):
        message = "a finer solve broke down: the coefficients span too many orders of magnitude"
        last.doubts.append(Doubt("broke down", message))
    return None


def _best(estimates: list[Estimate], k: int) -> Estimate:
    """The one with the smallest bars, among those whose bars hold the values of every later, finer space."""
    best = estimates[-1]
    for index in reversed(range(len(estimates) - 1)):
        earlier = estimates[index]
        later_values = np.array([later.values[:k] for later in estimates[index + 1 :]])
        agrees = (abs(later_values - earlier.values[:k]) <= earlier.errors[:k]).all()
        if agrees and earlier.doubts == best.doubts and earlier.errors[:k].max() < best.errors[:k].max():
            best = earlier
    return best
