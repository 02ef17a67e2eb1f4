"""From a user's functions to a result: Ritz pairs on new points, and error bars from a reference solve.

If the reference has λ′ within e′ of the eigenvalue λ, then |θ − λ| ≤ |θ − λ′| + e′ for any number θ. So the bar holds
whatever is wrong with the functions, or with the sample, as long as the reference's own bar does. Messages and stored
keys call the solver of the reference the *referee*, after the attribute `Method.referee`.
"""

import time

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ritzlib.own.derivatives import CHORDS, has_kinks
from ritzlib.own.modes import GivenModes
from ritzlib.own.ritz import ritz_pairs
from ritzlib.problem import Problem
from ritzlib.result import Doubt, Result
from ritzlib.result.density import Density, NoMassError, Rule
from ritzlib.result.integration import quadrature_rule
from ritzlib.result.modes import signs

FIRST_POINTS = 2**13  # they only have to tell where the user's lowest modes live
WALL_POINTS = 2**12
ROUNDING = 100  # a mode's relative error on a wall, in units of the rounding of its argument
MOST_OUTSIDE_SPAN = 0.1  # of a mode's mass, outside the span of the reference's modes
LEAST_GAP = 1e-3  # of the known spectrum's width: a mode so close to the last spare one may share its cluster
NEGLIGIBLE = 1e-6  # a relative bar so small needs no advice


def estimate_eigenvalues(
    problem: Problem, modes: GivenModes, reference: Result, points: int, accepted: float, seed: int
) -> Result:
    """The result of these `modes` on this many `points`, converged if its relative bars are within `accepted`.

    Rayleigh–Ritz runs twice: where the reference's modes live, and then where the Ritz functions that it found do.
    It sets the modes' mixing. The record's ``bar_seconds`` are those spent once the Ritz values are known.
    """
    columns = list(range(len(reference.eigenvalues)))
    try:
        rule = quadrature_rule(Density(reference.modes, columns, problem), FIRST_POINTS, seed + 1)
        typical = _typical_points(problem, reference, rule)
        smooth = not has_kinks(modes.functions, problem.domain, typical[: 2 * CHORDS])
        _set_ritz_functions(problem, modes, rule, smooth)
        rule = quadrature_rule(Density(modes, columns, problem), points, seed + 2)
        values, residuals = _set_ritz_functions(problem, modes, rule, smooth)
    except NoMassError:
        return _without_values(
            modes, reference, Doubt("zero functions", "the functions are zero wherever the modes live")
        )
    except FloatingPointError as error:
        return _without_values(modes, reference, Doubt("not finite", str(error)))

    values_known = time.perf_counter()
    distances = np.where(np.isnan(values), np.inf, abs(values - reference.eigenvalues))  # NaN marks a missing mode
    errors = distances + reference.errors
    scale = reference.record["scale"]
    doubts = (
        _too_inexact(values, errors / scale, reference, accepted)
        or _not_zero_on_walls(problem, modes, typical, errors / scale)
        or _not_eigenfunctions(problem, modes, reference, rule)
    )
    doubts += [Doubt("reference", f"the referee, Subspace, is in doubt: {doubt}") for doubt in reference.doubts]
    doubts += rule.doubts
    notes = [] if smooth else ["the functions have kinks, so the values come from the gradient form, which is noisier"]
    if (distances < reference.errors).all() and errors.max() > NEGLIGIBLE * scale:
        notes.append("the bars are mostly the referee's; for smaller ones set the method's referee = rl.Subspace()")

    details = {"residuals": residuals, "referee_eigenvalues": reference.eigenvalues, "referee_error": reference.errors}
    details["spare_eigenvalues"] = reference.details["spare_eigenvalues"]
    record = {"scale": scale, "evaluation_points": len(rule.x), "bar_seconds": time.perf_counter() - values_known}
    return Result(values, errors, modes, list(doubts), notes, details, record=record)


def _without_values(modes: GivenModes, reference: Result, doubt: Doubt) -> Result:
    """The result of functions that Rayleigh–Ritz cannot use."""
    k = len(reference.eigenvalues)
    return Result(np.full(k, np.nan), np.full(k, np.inf), modes, [doubt, *reference.doubts])


def _weights(problem: Problem, rule: Rule) -> np.ndarray:
    """The rule's weights times ρ, up to a factor."""
    return softmax(problem.log_density(torch.from_numpy(rule.x)).numpy() + rule.log_weights)


def _typical_points(problem: Problem, reference: Result, rule: Rule) -> Tensor:
    """Some of the rule's points, drawn from the density of the reference's modes."""
    masses = _weights(problem, rule) * (reference.eigenfunctions(rule.x) ** 2).sum(1)
    return torch.from_numpy(np.random.default_rng(0).choice(rule.x, WALL_POINTS, p=masses / masses.sum()))


@torch.no_grad()
def _set_ritz_functions(problem: Problem, modes: GivenModes, rule: Rule, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Make the modes the k lowest Ritz functions. Returns their values and residuals, with NaN for missing ones."""
    values, vectors, residuals = ritz_pairs(problem, modes, rule, smooth)
    k = modes.config["k"]
    modes.mixing.zero_()[:, : len(values)] = vectors[:, :k]
    lower, upper = map(torch.from_numpy, modes.extent())
    x, weights = torch.from_numpy(rule.x), torch.from_numpy(_weights(problem, rule))
    modes.mixing *= signs((2 * x - lower - upper) / (upper - lower), weights, modes(x))
    missing = np.full(k, np.nan)
    return np.r_[values, missing][:k], np.r_[residuals, missing][:k]


def _too_inexact(values: np.ndarray, errors: np.ndarray, reference: Result, accepted: float) -> list[Doubt]:
    """A doubt if a mode is missing, or one of the relative `errors` is above `accepted`."""
    if np.isnan(values).any():
        message = f"the functions are dependent: they span only {np.isfinite(values).sum()} of k = {len(values)} modes"
        return [Doubt("dependent", message)]
    if errors.max() <= accepted:
        return []
    j = int(errors.argmax())
    if abs(values[j] - reference.eigenvalues[j]) < reference.errors[j]:
        reason = "the referee is not sure enough; set the method's referee = rl.Subspace()"
    elif values[j] < reference.eigenvalues[j]:
        reason = "it is too low, as when the functions jump or do not vanish on a Dirichlet wall"
    else:
        reason = "it is too high, as when training is unfinished or has skipped a mode"
    message = f"the error of eigenvalue {j + 1} is {errors[j]:.1e} of the scale, above {accepted:.0e}; {reason}"
    return [Doubt("too inexact", message)]


@torch.no_grad()
def _not_zero_on_walls(problem: Problem, modes: GivenModes, inner: Tensor, errors: np.ndarray) -> list[Doubt]:
    """Each mode's largest size on the Dirichlet walls, over that at the `inner` points, must be within its `errors`.

    These are relative to the spectrum's scale. A value on a wall moves the eigenvalue in first order (Hadamard's
    formula), but the shifts from two walls can cancel, as for sin(πx + 0.2) on (0, 1).
    """
    on_walls = problem.domain.wall_points(inner, problem.dirichlet, np.random.default_rng(0))
    if not len(on_walls):
        return []
    ratios = _largest_sizes(problem, modes, on_walls) / _largest_sizes(problem, modes, inner)
    allowed = np.maximum(errors, ROUNDING * _relative_rounding(modes))
    message = (
        "mode {} does not vanish on a Dirichlet wall, where it has {:.1e} of its size; "
        "multiply the functions by a factor that is zero there"
    )
    return [Doubt("not zero on a wall", message.format(j + 1, ratios[j])) for j in np.flatnonzero(ratios > allowed)]


def _largest_sizes(problem: Problem, modes: GivenModes, x: Tensor) -> np.ndarray:
    """The maxima (k,) of √A |u| at the points. Where A vanishes, as in Legendre's equation, u is free on a wall."""
    sizes = (problem.log_diffusion(x)[:, None] / 2).exp() * modes(x).abs()
    return np.fmax.reduce(sizes.numpy(), initial=0)  # on a far wall a formula may give ∞ · 0


def _relative_rounding(modes: GivenModes) -> float:
    """The rounding of a coordinate over the modes' extent. It is at least float32's, the type of torch's constants."""
    extent = np.stack(modes.extent())
    offset = (abs(extent).max(0) / np.ptp(extent, axis=0)).max()
    return max(torch.finfo(torch.float32).eps, torch.finfo(modes.placement["dtype"]).eps * offset)


def _not_eigenfunctions(problem: Problem, modes: GivenModes, reference: Result, rule: Rule) -> list[Doubt]:
    """A doubt for each mode that lies outside the span of the reference's modes.

    A wrong function can have the right energy, if it jumps or is not periodic. Only modes whose whole cluster the
    reference holds can be compared: those that lie below its last spare one by two bars and by `LEAST_GAP`.
    """
    known = np.r_[reference.eigenvalues, reference.details["spare_eigenvalues"]]
    comparable = np.flatnonzero(reference.eigenvalues + 2 * reference.errors < known[-1] - LEAST_GAP * np.ptp(known))
    root_weights = np.sqrt(_weights(problem, rule))[:, None]
    u = root_weights * modes.evaluate(rule.x, len(reference.eigenvalues))[:, comparable]
    v = root_weights * reference.modes.evaluate(rule.x, len(known))
    outside_span = u - v @ np.linalg.lstsq(v, u)[0]
    is_wrong = (outside_span**2).sum(0) > MOST_OUTSIDE_SPAN * (u**2).sum(0)
    message = "mode {} is not near an eigenfunction; does it jump, or is it not periodic?"
    return [Doubt("not an eigenfunction", message.format(j + 1)) for j in comparable[is_wrong]]
