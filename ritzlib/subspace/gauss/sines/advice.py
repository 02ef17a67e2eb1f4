"""What to tell a user whose polygon or ball was not solved to the tolerance: the cause, and what would help."""

import math

import numpy as np

from ritzlib.problem import Domain
from ritzlib.result import Doubt
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.advice import FINITE_ELEMENTS, place, rough_coefficient
from ritzlib.subspace.gauss.loop import WIDTH, Settings
from ritzlib.subspace.gauss.sines.errors import Diagnostics
from ritzlib.subspace.gauss.sines.layout import FEW_CORNERS, Layout
from ritzlib.subspace.gauss.sines.rules import tile

ROUGH_SHARE = 0.03  # of the bar, from the scan: a rule integrates a smooth coefficient far better than a layer fits it
FAST_ORDER = 3  # the error falls like units^−order; a jump or a singularity allows an order of 2.5 at most
THIN = 8  # perimeter²/(4π · area), which is 1 for a disk and 8 for a rectangle of 23 to 1


def unresolved_well(layout: Layout, diagnostics: Diagnostics, units: int) -> list[Doubt]:
    """A doubt if a well is too deep for the layer's waves.

    Such a well may hold a mode that leaves no trace in the others' residuals. Its kinetic energy would exceed theirs
    by the well's depth at most, and waves of twice that excess would show it.
    """
    shortfall = 2 * diagnostics.depth_ratio
    if shortfall <= 1:
        return []
    remedy = "raise width" if units * shortfall ** (layout.dim / 2) <= WIDTH else FINITE_ELEMENTS
    where = place(layout.problem, diagnostics.deepest)
    message = f"a well near {where} is too deep and narrow for the layer, and may hold lower modes; {remedy}"
    return [Doubt("missing mode", message)]


def advice(
    layout: Layout, settings: Settings, estimates: list[Estimate], diagnostics: Diagnostics, is_quick: bool
) -> str:
    """For the last of the `estimates`. If that `is_quick` to compute, a much larger layer could be afforded."""
    problem, k, last = layout.problem, settings.k, estimates[-1]
    if diagnostics.scan_errors[:k].max() > ROUGH_SHARE * last.errors[:k].max():
        return rough_coefficient(problem, diagnostics.roughest)
    if not settings.corners and tile(problem.domain, problem.dirichlet, with_corners=True).corners:
        return "the modes are singular at a corner, which waves alone follow badly; use corners=True"
    is_full = last.modes.config["units"] == settings.width
    converges_fast = _convergence_order(estimates, k) > FAST_ORDER
    if is_full and (is_quick or converges_fast):
        return f"width = {settings.width} is too small; raise it"
    where = place(problem, diagnostics.worst)
    if len(layout.tiling.corners) > 2 * FEW_CORNERS:
        return f"the polygon has too many sharp corners for one layer, as near {where}; {FINITE_ELEMENTS}"
    if _thinness(problem.domain) > THIN:
        return f"the shape is too thin for one layer, and the modes are worst near {where}; {FINITE_ELEMENTS}"
    if is_full and len(estimates) == 1:
        return f"width = {settings.width} is too small; raise it, or ask for fewer modes"
    if converges_fast or len(estimates) == 1:
        return "a larger layer would help, but takes too long; go on with start=result, or ask for fewer modes"
    if any(c.function for c in problem.coefficients):
        return f"a coefficient jumps or varies too fast for the layer near {where}; {FINITE_ELEMENTS}"
    return (
        f"the modes vary too fast for the layer near {where}, as at a slit, a neck or a small hole; {FINITE_ELEMENTS}"
    )


def _convergence_order(estimates: list[Estimate], k: int) -> float:
    """The p for which the bars fell like units^−p over the last three layers, or 0 if there was only one."""
    first, last = estimates[-3:][0], estimates[-1]
    growth = last.modes.config["units"] / first.modes.config["units"]
    return float(np.log(first.errors[:k].max() / last.errors[:k].max())) / math.log(growth) if growth > 1 else 0


def _thinness(domain: Domain) -> float:
    """(wall area × the radius of a ball of equal volume / (d × volume))², which is 1 for a ball."""
    radius = (math.exp(domain.log_volume) * math.gamma(domain.dim / 2 + 1)) ** (1 / domain.dim) / math.sqrt(math.pi)
    return float(domain.areas_over_volume().sum() * radius / domain.dim) ** 2
