"""From an estimate to a result: the user's units, and the reasons not to trust it."""

import math

import numpy as np

from ritzlib.problem import Problem
from ritzlib.result import Result
from ritzlib.subspace.estimate import Estimate, Units

LARGEST_LOG_AMPLITUDE = 300


def result_of(problem: Problem, units: Units, k: int, estimate: Estimate, accepted: float) -> Result:
    """The first k pairs of an `estimate` for a `problem`. `accepted` is like `tol`."""
    unit = units.energy
    values, errors, scale = unit * estimate.values, unit * estimate.errors, unit * estimate.scale(k)
    doubts, notes, threshold = list(estimate.doubts), list(estimate.notes), units.threshold
    n_bound = _count_bound(values, errors, threshold)
    if n_bound < k and np.isfinite(values).all():
        errors[n_bound:] = np.maximum(errors, abs(values - threshold))[n_bound:]
    if n_bound < k and not doubts and values[n_bound] + errors[n_bound] < math.inf:
        doubts.append(
            f"the potential binds only {n_bound} of the k = {k} states that were asked for, as far as can be told: "
            f"the others are not below {threshold:z.6g}, its height far out or at its barrier"
        )
    else:
        doubts += _too_inexact(estimate, k, accepted) or _lost_rates(problem, values[:k], errors[:k])

    if units.falls_away:
        notes.append("the potential falls away far from its well; these are the well's levels")
    next_is_bound = len(values) > k and values[k] < threshold
    if not doubts and next_is_bound and values[k] - values[k - 1] <= errors[k] + errors[k - 1]:
        notes.append(f"k = {k} cuts a cluster: the next eigenvalue, {values[k]:.6g}, cannot be told from the last")
    notes += _normalise(estimate, problem, units)

    details = {"residuals": estimate.residuals} | {f"{name}_error": part for name, part in estimate.parts.items()}
    details = {name: unit * figures[:k] for name, figures in details.items()} | {"spare_eigenvalues": values[k:]}
    history = {name: column * (1 if name in ("step", "units") else unit) for name, column in estimate.history.items()}
    walls = [repr(problem.domain), problem.dirichlet.tolist(), problem.periodic.tolist()]
    record = {"scale": scale, "evaluation_points": estimate.points, "walls": walls}
    return Result(values[:k], errors[:k], estimate.modes, doubts, notes, details, history, record)


def _count_bound(values: np.ndarray, errors: np.ndarray, threshold: float) -> int:
    """How many of the values lie below the threshold, with their bars."""
    if threshold == math.inf:
        return len(values)
    return int(np.argmin(np.r_[values + errors < threshold, False]))


def _too_inexact(estimate: Estimate, k: int, accepted: float) -> list[str]:
    error = estimate.errors[:k].max() / estimate.scale(k)
    by_the_window = estimate.parts["window"][:k].max() / estimate.scale(k)
    unresolved = error - by_the_window  # such modes reach the window's walls by themselves
    if by_the_window > min(accepted, 1e-4) and not unresolved > max(by_the_window, accepted):
        return ["the levels depend on how far out the solver looks: a mode is weakly bound, or not at all"]
    if not error <= accepted:
        return [f"the estimated error is {error:.1e} of the spectrum's scale, above {accepted:.0e}; {estimate.advice}"]
    return []


def _lost_rates(problem: Problem, values: np.ndarray, errors: np.ndarray) -> list[str]:
    """Without a potential or an absorbing wall, λ₁ = 0 and the others are rates, whose relative errors matter."""
    has_rates = problem.potential.constant == 0 and not problem.dirichlet.any() and not problem.alpha.any()
    lost = 1 + np.flatnonzero(errors[1:] > values[1:] / 2)
    if not (has_rates and len(lost)):
        return []
    return [f"the rate of mode {lost[-1] + 1} is lost in its error, which the faster motion within the wells sets"]


def _normalise(estimate: Estimate, problem: Problem, units: Units) -> list[str]:
    """Make ∫ρu² = 1 in the user's units. Returns a note if no float is large or small enough for that."""
    representable = abs(units.log_factor) < 2 * LARGEST_LOG_AMPLITUDE
    estimate.modes.amplitude.fill_(np.exp(-(units.log_mass + units.log_factor * representable) / 2))
    estimate.modes.domain = problem.domain
    return [] if representable else ["the modes are normalised for the energy measured from about its lowest value"]
