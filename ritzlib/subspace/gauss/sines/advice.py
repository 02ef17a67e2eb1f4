"""What to tell a user whose polygon or ball was not solved to the tolerance: the cause, and what would help."""

import math
from typing import Any

import numpy as np

from ritzlib.problem import Polygon
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.corners import singular_corners
from ritzlib.subspace.gauss.sines.errors import Findings
from ritzlib.subspace.gauss.sines.layout import FEW_CORNERS, Layout
from ritzlib.subspace.gauss.sines.scan import Scan
from ritzlib.subspace.locate.scaling import ScaledProblem

ROUGH_SHARE = (
    0.03  # of the bar, from the scan: a rule integrates a smooth coefficient far better than the layer fits it
)
FAST_ORDER = 3  # the error falls like units^−order; a jump or a singularity allows an order of 2.5 at most
MOST_UNITS = 2000  # that one solve can usually pay for
SMALL_WORK = 1.0  # a layer that costs less could be much larger
THIN = 8  # perimeter²/(4π · area), which is 1 for a disk and 8 for a rectangle of 23 to 1

MESH = "finite elements on a mesh that is refined there are the right tool"


def unexplored_well(layout: Layout, found: Scan, findings: Findings, reach: float, units: int) -> list[str]:
    """A doubt if a well is too deep for the layer, whose waves have kinetic energies up to `reach`.

    Such a well may hold a mode that leaves no trace in the others' residuals. Its kinetic energy would exceed theirs
    by the well's depth at most, and waves of twice that excess would show it.
    """
    shortfall = 2 * (found.depth - findings.kinetic) / reach
    if shortfall <= 1:
        return []
    remedy = "raise width" if units * shortfall ** (layout.dim / 2) <= MOST_UNITS else MESH
    where = _place(layout.problem, found.deepest)
    return [f"a well near x = {where} is too deep and narrow for the layer, and may hold lower modes; {remedy}"]


def advice(layout: Layout, method: Any, estimates: list[Estimate], findings: Findings, k: int, work: float) -> str:
    """For the last of the `estimates`, which cost `work`."""
    problem, domain, last = layout.problem, layout.problem.domain, estimates[-1]
    if findings.scanned[:k].max() > ROUGH_SHARE * last.errors[:k].max():
        where = _place(problem, findings.roughest)
        return f"a coefficient has a jump, a cusp, a singularity or a narrow feature near x = {where}; {MESH}"
    if isinstance(domain, Polygon) and not method.corners and singular_corners(domain, problem.dirichlet):
        return "the modes are singular at a corner, which waves alone follow badly; use corners=True"
    is_full = last.modes.config["units"] == method.width
    if is_full and (work < SMALL_WORK or _order(estimates, k) > FAST_ORDER):
        return f"width = {method.width} is too small; raise it"
    where = _place(problem, findings.worst)
    if len(layout.corners) > 2 * FEW_CORNERS:
        return f"the polygon has too many sharp corners for one layer, as near x = {where}; {MESH}"
    if _thinness(layout) > THIN:
        return f"the shape is too thin for one layer, and the modes are worst near x = {where}; {MESH}"
    if is_full and len(estimates) == 1:
        return f"width = {method.width} is too small; raise it, or ask for fewer modes"
    if _order(estimates, k) > FAST_ORDER or len(estimates) == 1:
        return "a larger layer would help, but takes too long; go on with start=result, or ask for fewer modes"
    if any(c.function for c in problem.coefficients):
        return f"a coefficient jumps or varies too fast for the layer near x = {where}; {MESH}"
    return f"the modes vary too fast for the layer near x = {where}, as at a slit, a neck or a small hole; {MESH}"


def _order(estimates: list[Estimate], k: int) -> float:
    """The p for which the bars fell like units^−p over the last three layers, or 0 if there was only one."""
    first, last = estimates[-3:][0], estimates[-1]
    growth = last.modes.config["units"] / first.modes.config["units"]
    return float(np.log(first.errors[:k].max() / last.errors[:k].max())) / math.log(growth) if growth > 1 else 0


def _thinness(layout: Layout) -> float:
    """(wall area × the radius of a ball of equal volume / (d × volume))², which is 1 for a ball."""
    domain, dim = layout.problem.domain, layout.dim
    radius = (math.exp(domain.log_volume) * math.gamma(dim / 2 + 1)) ** (1 / dim) / math.sqrt(math.pi)
    return float(domain.wall_shares().sum() * radius / dim) ** 2


def _place(problem: ScaledProblem, y: np.ndarray) -> str:
    """The user's coordinates of the point y, to a thousandth of the domain's size."""
    x = problem.window.origin + y @ problem.window.axes
    digits = 3 - math.floor(math.log10(problem.original.domain.half_widths.max()))
    return "(" + ", ".join(f"{round(float(along), digits) + 0:.12g}" for along in x) + ")"
