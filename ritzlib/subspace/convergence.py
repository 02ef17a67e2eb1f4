"""From an `Estimate` to a `Result`: the user's units, and the reasons not to call it converged."""

import math

import numpy as np

from ritzlib.problem import Problem
from ritzlib.result import Doubt, Result
from ritzlib.subspace.estimate import TRUNCATION, Estimate, Units

LARGEST_LOG_AMPLITUDE = 300  # so that a mode's square is still a float
LARGEST_TRUNCATION = 1e-4  # of the scale, whatever the `tol`: a mode that feels the cut more may not be bound at all


def make_result(problem: Problem, units: Units, k: int, estimate: Estimate, tol: float) -> Result:
    """The first k pairs of an `estimate`. They have converged if they are bound and their bars are within `tol`."""
    values, errors = units.energy * estimate.values, units.energy * estimate.errors
    doubts, notes, threshold = list(estimate.doubts), list(estimate.notes), units.threshold
    bound = _count_bound(values, errors, threshold)
    if bound < k and np.isfinite(values).all():  # the truth for such a value may be the threshold itself
        errors[bound:] = np.maximum(errors, abs(values - threshold))[bound:]
    if bound < k and not doubts and values[bound] + errors[bound] < math.inf:
        message = (
            f"the potential binds only {bound} of the k = {k} states that were asked for, as far as can be told: "
            f"the others are not below {threshold:z.6g}, its height far out or at its barrier"
        )
        doubts.append(Doubt("not bound", message))
    else:
        doubts += _check_errors(estimate, k, tol) or _check_rates(problem, values[:k], errors[:k])

    if units.falls_away:
        notes.append("the potential falls away far from its well; these are the well's levels")
    next_is_bound = len(values) > k and values[k] < threshold
    if not doubts and next_is_bound and values[k] - values[k - 1] <= errors[k] + errors[k - 1]:
        notes.append(f"k = {k} cuts a cluster: the next eigenvalue, {values[k]:.6g}, cannot be told from the last")
    notes += _normalise(estimate, problem, units)

    unit = units.energy
    details = {"residuals": estimate.residuals} | {f"{name}_error": part for name, part in estimate.parts.items()}
    details = {name: unit * figures[:k] for name, figures in details.items()} | {"spare_eigenvalues": values[k:]}
    details["next_bar"] = np.array(errors[k] if next_is_bound else 0.0)
    history = {name: column * (1 if name in ("step", "units") else unit) for name, column in estimate.history.items()}
    walls = [repr(problem.domain), problem.dirichlet.tolist(), problem.periodic.tolist()]
    record = {"scale": unit * estimate.scale(k), "evaluation_points": estimate.points, "walls": walls}
    return Result(values[:k], errors[:k], estimate.modes, doubts, notes, details, history, record)


def _count_bound(values: np.ndarray, errors: np.ndarray, threshold: float) -> int:
    """How many of the first values lie below the threshold, with their bars."""
    if threshold == math.inf:
        return len(values)
    return int(np.argmin(np.r_[values + errors < threshold, False]))


def _check_errors(estimate: Estimate, k: int, tol: float) -> list[Doubt]:
    """A doubt if the bars are too large.

    Truncation is blamed only if the rest of the error is smaller: a poorly resolved mode has false tails.
    """
    error = estimate.errors[:k].max() / estimate.scale(k)
    truncation = estimate.parts[TRUNCATION][:k].max() / estimate.scale(k)
    if truncation > min(tol, LARGEST_TRUNCATION) and not error - truncation > max(truncation, tol):
        message = "the levels depend on how far out the solver looks: a mode is weakly bound, or not at all"
        return [Doubt("weakly bound", message)]
    if not error <= tol:
        message = f"the estimated error is {error:.1e} of the spectrum's scale, above {tol:.0e}; {estimate.advice}"
        return [Doubt("too inexact", message)]
    return []


def _check_rates(problem: Problem, values: np.ndarray, errors: np.ndarray) -> list[Doubt]:
    """Without a potential or an absorbing wall, λ₁ = 0 and the others are rates. Each must exceed twice its bar."""
    has_rates = problem.potential.constant == 0 and not problem.dirichlet.any() and not problem.alpha.any()
    lost = 1 + np.flatnonzero(errors[1:] > values[1:] / 2)
    if not (has_rates and len(lost)):
        return []
    message = f"the rate of mode {lost[-1] + 1} is lost in its error, which the faster motion within the wells sets"
    return [Doubt("lost rate", message)]


def _normalise(estimate: Estimate, problem: Problem, units: Units) -> list[str]:
    """Make ∫ρu² = 1 in the user's units. Returns a note if no float is large or small enough for that."""
    representable = abs(units.log_factor) < 2 * LARGEST_LOG_AMPLITUDE
    estimate.modes.amplitude.fill_(np.exp(-(units.log_mass + units.log_factor * representable) / 2))
    estimate.modes.domain = problem.domain
    return [] if representable else ["the modes are normalised for the energy measured from about its lowest value"]
