"""What coefficients that are computed in float32 add to the error bars."""

import numpy as np
import torch

from ritzlib.numerics.forms import spectrum_scale
from ritzlib.numerics.sampling import Sampler
from ritzlib.problem import Problem
from ritzlib.result.density import TINY, Density, NoMassError
from ritzlib.result.doubts import Doubt
from ritzlib.result.integration import weighted_points
from ritzlib.result.result import Result

POINTS = 2**12


def allow_for_rounding(result: Result, problem: Problem, tol: float | None, sampler: Sampler | None) -> None:
    """Widen the bars by 2ε(|λ| + ⟨|w|⟩), where ε is the coarsest coefficient's relative precision.

    To first order, relative changes of ε in w, A and ρ move λ by at most ε⟨|w|⟩, ε(|λ| + ⟨|w|⟩) and ε|λ|. The mean is
    taken on the points of the `sampler` if the modes were solved on one, and otherwise on their cells or walkers.
    """
    coarsest = max(problem.given, key=lambda coefficient: coefficient.rounding)
    if not coarsest.rounding or not np.isfinite(result.eigenvalues).all():
        return
    mean_potential = _mean_absolute_potential(result, problem.confined(), sampler)
    widening = 2 * coarsest.rounding * (abs(result.eigenvalues) + mean_potential)
    result.errors = result.errors + widening
    result.details["rounding_error"] = widening
    reason = f"{coarsest.name} is computed in float32 or less, which widens the error bars; compute it in float64"
    scale = result.record.get("scale") or spectrum_scale(result.eigenvalues)
    if tol is not None and result.converged and result.errors.max() > tol * scale:
        result.doubts.append(Doubt("too inexact", f"the error is above tol, since {reason}"))
    else:
        result.notes.append(reason)


def _mean_absolute_potential(result: Result, problem: Problem, sampler: Sampler | None) -> np.ndarray | float:
    """⟨|w|⟩ = ∫|w|u² / ∫ρu² for each mode, roughly."""
    k = len(result.eigenvalues)
    if sampler is not None:
        x, volumes = sampler.interior(POINTS)
        squares = volumes.numpy()[:, None] * result.modes.evaluate(x.numpy(), k) ** 2
        return problem.potential(x).abs().numpy() @ squares / (problem.density(x).numpy() @ squares + TINY)
    try:
        points, weights, _ = weighted_points(Density(result.modes, list(range(k)), problem), POINTS)
    except NoMassError:
        return np.inf
    ratio = problem.per_density(torch.from_numpy(points), checked=False)[0]
    sizes = np.where(np.isfinite(ratio), abs(ratio), 0)  # w/ρ is unknown where ρ underflows, and no mass lies there
    return (sizes * weights.T).sum(1)
