"""Ritz values with their error bars. Every bar of `Subspace` is added up here, from named parts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ritzlib.numerics.forms import spectrum_scale
from ritzlib.result import Doubt

TRUNCATION = "window"  # the name under which results store the error from truncating the domain
DEGENERATE = 1e-9  # a gap below this share of the largest one is rounding


class Units(NamedTuple):
    """How to turn a solver's values and modes into the user's, and what the potential does far out."""

    energy: float  # the unit of the solver's eigenvalues
    threshold: float  # no mode above this is bound; in the user's units
    falls_away: bool  # whether the potential falls again beyond a barrier around its well
    log_mass: float  # the solver's modes have log ∫ρu² = log_mass + log_factor
    log_factor: float  # from a constant that was taken out of ρ, and may be too large or small for a float


@dataclass
class Estimate:
    """The Ritz values (m,) in a solver's own `Units`, ascending: the k wanted ones, and a few spare ones.

    The `parts` of their error bars are arrays (m,):

    - approximation: what a larger trial space would gain;
    - integration: what the quadrature rule, or the sample, misses of the integrals;
    - `TRUNCATION`: the effect of cutting off the domain, or of raising a potential that falls away;
    - iteration, arithmetic: where there are any, what an iterative eigen-solver leaves, and rounding.
    """

    modes: Any  # a `Modes` with a buffer `amplitude`
    values: np.ndarray
    parts: dict[str, np.ndarray]
    residuals: np.ndarray  # ‖Hu − λρu‖
    points: int = 0  # at which the integrals were taken
    history: dict[str, np.ndarray] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: str = "raise steps or width, or go on with start=result"  # shown if the error is too large

    @property
    def errors(self) -> np.ndarray:
        """The sum of the parts. One that could not be computed makes it infinite, and so flags the run."""
        return np.fmin(np.sum(list(self.parts.values()), 0), np.inf)

    def largest_part(self, k: int) -> str:
        """The name of the part that matters most to the first k values."""
        return max(self.parts, key=lambda name: np.fmin(self.parts[name][:k], np.inf).max())

    def scale(self, k: int) -> float:
        """What `tol` is relative to: max(|λ₁|, |λ_k|), or the first gap that exceeds the bars, if that is larger."""
        gaps = self.values - self.values[0]
        distinct = gaps[gaps > np.maximum(self.errors + self.errors[0], DEGENERATE * gaps[-1])]
        first_gap = distinct[0] if len(distinct) else gaps[min(1, len(gaps) - 1)]
        return spectrum_scale(self.values[:k], first_gap) or 1.0

    def meets(self, k: int, tol: float) -> bool:
        """Whether the first k bars are within `tol` of the `scale`."""
        return bool(self.errors[:k].max() <= tol * self.scale(k))


def lower_bounds(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How low each eigenvalue may be: min over i ≥ j of θ_i − error_i, since a less exact mode may belong below θ_j."""
    return np.minimum.accumulate((values - errors)[::-1])[::-1]
