"""From a user's functions to a result: Ritz pairs on new points, and error bars from a second opinion.

If the referee finds λ′ within e′ of the eigenvalue λ, then |θ − λ| ≤ |θ − λ′| + e′ for any number θ. So the bar holds
whatever is wrong with the functions, or with the sample, as long as the referee's own bar does.
"""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ritzlib.own.derivatives import CHORDS, has_kinks
from ritzlib.own.modes import GivenModes
from ritzlib.own.ritz import ritz_pairs
from ritzlib.problem import Problem
from ritzlib.result import Result
from ritzlib.result.density import Density, NoMassError
from ritzlib.result.modes import signs
from ritzlib.result.points import Rule, rule_for

FIRST_POINTS = 2**13  # they only have to tell where the user's lowest modes live
WALL_POINTS = 2**12
ROUNDING = 100  # a mode's relative error on a wall, in units of the rounding of its argument
MOST_STRAY = 0.1  # of a mode's mass, outside the span of the referee's modes


def judge(problem: Problem, modes: GivenModes, opinion: Result, points: int, accepted: float, seed: int) -> Result:
    """The result of these `modes`, whose mixing it sets. `opinion` is the referee's result."""
    k = len(opinion.eigenvalues)
    try:
        rule = rule_for(Density(opinion.modes, list(range(k)), problem), FIRST_POINTS, seed + 1)
        typical = _typical_points(problem, opinion, rule)
        smooth = not has_kinks(modes.functions, problem.domain, typical[: 2 * CHORDS])
        _mix(problem, modes, rule, smooth)
        rule = rule_for(Density(modes, list(range(k)), problem), points, seed + 2)
        values, residuals = _mix(problem, modes, rule, smooth)
    except NoMassError:
        return _without_values(modes, opinion, "the functions are zero wherever the modes live")
    except FloatingPointError as error:
        return _without_values(modes, opinion, str(error))

    distances = np.where(np.isnan(values), np.inf, abs(values - opinion.eigenvalues))  # NaN marks a missing mode
    errors, scale = distances + opinion.errors, opinion.record["scale"]
    doubts = (
        _too_inexact(values, errors / scale, opinion, accepted)
        or _not_zero_on_walls(problem, modes, typical, errors / scale)
        or _strays(problem, modes, opinion, rule)
    )
    doubts += [f"the referee, Subspace, is in doubt: {doubt}" for doubt in opinion.doubts] + rule.doubts
    notes = [] if smooth else ["the functions have kinks, so the values come from the gradient form, which is noisier"]
    if (distances < opinion.errors).all() and errors.max() > 1e-6 * scale:
        notes.append("the bars are mostly the referee's; for smaller ones set the method's referee = rl.Subspace()")

    details = {"residuals": residuals, "referee_eigenvalues": opinion.eigenvalues, "referee_error": opinion.errors}
    details["spare_eigenvalues"] = opinion.details["spare_eigenvalues"]
    record = {"scale": scale, "evaluation_points": len(rule.x)}
    return Result(values, errors, modes, doubts, notes, details, record=record)


def _without_values(modes: GivenModes, opinion: Result, doubt: str) -> Result:
    """The result of functions that Rayleigh–Ritz cannot use."""
    k = len(opinion.eigenvalues)
    return Result(np.full(k, np.nan), np.full(k, np.inf), modes, [doubt, *opinion.doubts])


def _weights(problem: Problem, rule: Rule) -> np.ndarray:
    """The rule's weights times ρ, up to a factor."""
    return softmax(problem.log_density(torch.from_numpy(rule.x)).numpy() + rule.log_weights)


def _typical_points(problem: Problem, opinion: Result, rule: Rule) -> Tensor:
    """Some of the rule's points, drawn from the density of the referee's modes."""
    masses = _weights(problem, rule) * (opinion.eigenfunctions(rule.x) ** 2).sum(1)
    return torch.from_numpy(np.random.default_rng(0).choice(rule.x, WALL_POINTS, p=masses / masses.sum()))


@torch.no_grad()
def _mix(problem: Problem, modes: GivenModes, rule: Rule, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Make the modes the k lowest Ritz functions. Returns their values and residuals, with NaN for missing ones."""
    values, vectors, residuals = ritz_pairs(problem, modes, rule, smooth)
    k, x = modes.config["k"], torch.from_numpy(rule.x)
    modes.mixing.zero_()[:, : len(values)] = vectors[:, :k]
    lower, upper = map(torch.from_numpy, modes.extent())
    weights = torch.from_numpy(_weights(problem, rule))
    modes.mixing *= signs((2 * x - lower - upper) / (upper - lower), weights, modes(x))
    missing = np.full(k, np.nan)
    return np.r_[values, missing][:k], np.r_[residuals, missing][:k]


def _too_inexact(values: np.ndarray, errors: np.ndarray, opinion: Result, accepted: float) -> list[str]:
    """The `errors` are relative to the spectrum's scale."""
    if np.isnan(values).any():
        return [f"the functions are dependent: they span only {np.isfinite(values).sum()} of k = {len(values)} modes"]
    if errors.max() <= accepted:
        return []
    j = int(errors.argmax())
    if abs(values[j] - opinion.eigenvalues[j]) < opinion.errors[j]:
        cause = "the referee is not sure enough; set the method's referee = rl.Subspace()"
    elif values[j] < opinion.eigenvalues[j]:
        cause = "it is too low, as when the functions jump or do not vanish on a Dirichlet wall"
    else:
        cause = "it is too high, as when training is unfinished or has skipped a mode"
    return [f"the error of eigenvalue {j + 1} is {errors[j]:.1e} of the scale, above {accepted:.0e}; {cause}"]


@torch.no_grad()
def _not_zero_on_walls(problem: Problem, modes: GivenModes, inner: Tensor, errors: np.ndarray) -> list[str]:
    """Each mode's largest size on the Dirichlet walls, over that at the `inner` points, must be within its `errors`.

    These are relative to the spectrum's scale. A value on a wall moves the eigenvalue in first order (Hadamard's
    formula), but the shifts from two walls can cancel, as for sin(πx + 0.2) on (0, 1).
    """
    on_walls = problem.domain.wall_points(inner, problem.dirichlet, np.random.default_rng(0))
    if not len(on_walls):
        return []
    ratios = _largest_sizes(problem, modes, on_walls) / _largest_sizes(problem, modes, inner)
    allowed = np.maximum(errors, ROUNDING * _relative_rounding(modes))
    return [
        f"mode {j + 1} does not vanish on a Dirichlet wall, where it has {ratios[j]:.1e} of its size; "
        "multiply the functions by a factor that is zero there"
        for j in np.flatnonzero(ratios > allowed)
    ]


def _largest_sizes(problem: Problem, modes: GivenModes, x: Tensor) -> np.ndarray:
    """The maxima (k,) of √A |u| at the points. Where A vanishes, as in Legendre's equation, u is free on a wall."""
    sizes = (problem.log_diffusion(x)[:, None] / 2).exp() * modes(x).abs()
    return np.fmax.reduce(sizes.numpy(), initial=0)  # on a far wall a formula may give ∞ · 0


def _relative_rounding(modes: GivenModes) -> float:
    """The rounding of a coordinate over the modes' extent. It is at least float32's, the type of torch's constants."""
    extent = np.stack(modes.extent())
    offset = (abs(extent).max(0) / np.ptp(extent, axis=0)).max()
    return max(torch.finfo(torch.float32).eps, torch.finfo(modes.placement["dtype"]).eps * offset)


def _strays(problem: Problem, modes: GivenModes, opinion: Result, rule: Rule) -> list[str]:
    """A wrong function can have the right energy, if it jumps or is not periodic. So compare the functions too.

    That is possible for the modes whose whole cluster the referee holds: those that lie below its last spare one
    by two bars and by a thousandth of the spread. For the others, only the eigenvalues are compared.
    """
    known = np.r_[opinion.eigenvalues, opinion.details["spare_eigenvalues"]]
    complete = np.flatnonzero(opinion.eigenvalues + 2 * opinion.errors < known[-1] - 1e-3 * np.ptp(known))
    x, root_weights = rule.x, np.sqrt(_weights(problem, rule))[:, None]
    u = root_weights * modes.evaluate(x, len(opinion.eigenvalues))[:, complete]
    v = root_weights * opinion.modes.evaluate(x, len(known))
    stray = ((u - v @ np.linalg.lstsq(v, u)[0]) ** 2).sum(0) > MOST_STRAY * (u**2).sum(0)
    return [f"mode {j + 1} is not near an eigenfunction; does it jump, or is it not periodic?" for j in complete[stray]]
