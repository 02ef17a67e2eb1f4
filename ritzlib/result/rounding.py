"""What coefficients that are computed in float32 add to the error bars."""

import numpy as np
import torch

from ritzlib.numerics.forms import spectrum_scale
from ritzlib.problem import Problem
from ritzlib.result.density import Density, NoMassError
from ritzlib.result.points import cloud
from ritzlib.result.result import Result

POINTS = 2**12


def allow_for_rounding(result: Result, problem: Problem, tol: float | None) -> None:
    """Widen the bars by 2ε(|λ| + ⟨|w|⟩), where ε is the coarsest coefficient's relative precision.

    To first order, relative changes of ε in w, A and ρ move λ by at most ε⟨|w|⟩, ε(|λ| + ⟨|w|⟩) and ε|λ|.
    """
    coarsest = max(problem.given, key=lambda coefficient: coefficient.rounding)
    if not coarsest.rounding or not np.isfinite(result.eigenvalues).all():
        return
    widening = 2 * coarsest.rounding * (abs(result.eigenvalues) + _mean_size_of_potential(result, problem))
    result.errors = result.errors + widening
    result.details["rounding_error"] = widening
    cause = f"{coarsest.name} is computed in float32 or less, which widens the error bars; compute it in float64"
    scale = result.record.get("scale") or spectrum_scale(result.eigenvalues)
    if tol is not None and result.converged and result.errors.max() > tol * scale:
        result.doubts.append(f"the error is above tol, since {cause}")
    else:
        result.notes.append(cause)


def _mean_size_of_potential(result: Result, problem: Problem) -> np.ndarray | float:
    """⟨|w|⟩ = ∫|w|u² / ∫ρu² for each mode, roughly."""
    problem = problem.confined()
    try:
        x, weights, _ = cloud(Density(result.modes, list(range(len(result.eigenvalues))), problem), POINTS)
    except NoMassError:
        return np.inf
    ratio = problem.per_density(torch.from_numpy(x), checked=False)[0]
    sizes = np.where(np.isfinite(ratio), abs(ratio), 0)  # w/ρ is unknown where ρ underflows, and no mass lies there
    return (sizes * weights.T).sum(1)
