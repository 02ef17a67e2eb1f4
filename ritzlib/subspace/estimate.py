"""Ritz values with their error bars. Every bar of `Subspace` is added up here, from named parts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ritzlib.numerics.forms import spectrum_scale


class Units(NamedTuple):
    """What a solver took out of a problem, and what it knows of the potential far out.

    Its eigenvalues are in units of `energy`. Its modes have log ∫ρu² = `log_mass` + `log_factor`, where the latter is
    from a weight that it measured from its own peak. No mode above `threshold`, in the user's units, is bound.
    """

    energy: float
    threshold: float
    falls_away: bool
    log_mass: float
    log_factor: float


@dataclass
class Estimate:
    """The Ritz values (m,) in a solver's own `Units`, ascending, with the spare ones. Its `parts` are arrays (m,):

    - approximation: what a larger trial space would gain;
    - integration: what the rule, or the sample, misses of the integrals;
    - window: what artificial walls change, or holding up a potential that falls away;
    - iteration, arithmetic: where there are any, what an iterative eigen-solver leaves, and rounding.
    """

    modes: Any  # a `Modes` with a buffer `amplitude`
    values: np.ndarray
    parts: dict[str, np.ndarray]
    residuals: np.ndarray
    points: int = 0  # behind the values
    history: dict[str, np.ndarray] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: str = "raise steps or width, or go on with start=result"  # if the error is too large

    @property
    def errors(self) -> np.ndarray:
        """The sum of the parts. One that could not be computed makes it infinite, and so flags the run."""
        return np.fmin(np.sum(list(self.parts.values()), 0), np.inf)

    def largest_part(self, k: int) -> str:
        """The name of the part that matters most to the first k values."""
        return max(self.parts, key=lambda name: np.fmin(self.parts[name][:k], np.inf).max())

    def scale(self, k: int) -> float:
        """What `tol` is relative to: max(|λ₁|, |λ_k|), or the first gap that the bars leave open, if that is larger."""
        gaps = self.values - self.values[0]
        distinct = gaps[gaps > np.maximum(self.errors + self.errors[0], 1e-9 * gaps[-1])]
        return spectrum_scale(self.values[:k], distinct[0] if len(distinct) else gaps[min(1, len(gaps) - 1)]) or 1.0

    def meets(self, k: int, tol: float) -> bool:
        return bool(self.errors[:k].max() <= tol * self.scale(k))
