"""Where to split a cell: in the middle, unless a coefficient is much rougher at one point than around it.

Roughness is the size of the fourth difference on a fine grid, which is tiny wherever a function is smooth.
"""

from typing import NamedTuple

import numpy as np

from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.gauss.product.discrete import EPSILON
from ritzlib.subspace.locate.scaling import ScaledProblem

GRADING = 1 / 6  # toward a singular point; about the best ratio for high degrees (Gui and Babuška, 1986)
SHARP = 1e6  # a point that stays rough down to this many coordinate roundings is a jump, a kink or a pole
# Times that width: no break is put nearer to another, since so thin a cell would be mostly rounding.
BREAK_CLEARANCE = 50
ALIGNED = 0.02  # of a cell's width: a feature that moves more from one line to the next crosses the cell at a slant
STANDS_OUT = 100  # a feature's roughness, over the cell's typical one
TYPICAL = 0.75  # the quantile that is taken as typical, so that a smooth bump on a flat half is no feature
CENTRAL = 0.05  # of equal features we take a central one, by the weight CENTRAL + s(1 − s) for s in [0, 1]
FIRST_POINTS, ZOOM_POINTS = 2048, 64  # on a line; each zoom keeps the five points of one difference
FINEST = 4  # coordinate roundings, at which the zoom ends
POLE_ROUNDS = 3  # of a search along each axis in turn; each gains about three digits of a pole's place
NOISE = 64  # a fourth difference multiplies rounding by up to 16, and a formula may round several times
HUGE = 1e250  # stands for a formula's overflow, which then shows as a jump


class Feature(NamedTuple):
    """Its place on a line, or NaN if there is none, and the width down to which it is rough."""

    place: float
    width: float


def split_point(problem: ScaledProblem, cell: np.ndarray, axis: int, probes: np.ndarray) -> float:
    """Where to split a `cell` (d, 2) across an `axis`, from the coefficients on the lines through the `probes` (n, d).

    A jump that all lines meet at one place becomes a break, and so does a pole. Toward a feature that is less sharp,
    or at a break already, the mesh is graded geometrically.
    """
    lower, upper = cell[axis]
    sharp = SHARP * problem.coordinate_rounding * max(1, abs(cell).max())
    features = [_roughest(problem, probe, axis, cell[axis]) for probe in probes]
    disagreement = np.ptp([feature.place for feature in features])
    if not disagreement < ALIGNED * (upper - lower):  # NaN too, if there is no feature
        return (lower + upper) / 2
    place, width = features[0]
    if width > sharp and len(cell) > 1:  # the lines may have passed beside a pole
        place, width = _find_pole(problem, cell, axis, probes[0], features[0])
        disagreement = 0
    if max(width, disagreement) < sharp < min(place - lower, upper - place) / BREAK_CLEARANCE:
        return place
    return float(np.clip(place, lower + GRADING * (upper - lower), upper - GRADING * (upper - lower)))


def _find_pole(problem: ScaledProblem, cell: np.ndarray, axis: int, probe: np.ndarray, feature: Feature) -> Feature:
    """Move from a `feature` to the roughest point along each axis in turn. Returns the last feature along `axis`."""
    point = probe.copy()
    point[axis] = feature.place
    for step in range(1, POLE_ROUNDS * len(cell) + 1):
        i = (axis + step) % len(cell)
        found = _roughest(problem, point, i, cell[i])
        if np.isnan(found.place):
            break
        point[i] = found.place
        if i == axis:
            feature = found
    return feature


def _roughest(problem: ScaledProblem, probe: np.ndarray, axis: int, ends: np.ndarray) -> Feature:
    """On a line, zoom in on the roughest point of the roughest coefficient, until it sinks into rounding."""
    lower, upper = ends
    count = FIRST_POINTS
    roughness, rounding = _roughness(problem, probe, axis, lower, upper, count)
    excess = roughness / (STANDS_OUT * np.quantile(roughness, TYPICAL, 1, keepdims=True) + rounding)
    if not excess.max() > 1:
        return Feature(np.nan, np.inf)
    which = excess.max(1).argmax()
    s = np.linspace(0, 1, roughness.shape[1])
    score = roughness[which] * (excess[which] > 1) * (CENTRAL + s * (1 - s))
    while score.any() and upper - lower > FINEST * problem.coordinate_rounding * max(1, abs(upper)):
        lower, upper = lower + (score.argmax() + np.array([0, 5])) * (upper - lower) / count
        count = ZOOM_POINTS
        roughness, rounding = _roughness(problem, probe, axis, lower, upper, count)
        score = roughness[which] * (roughness[which] > rounding[which])
    return Feature((lower + upper) / 2, upper - lower)


def _roughness(
    problem: ScaledProblem, probe: np.ndarray, axis: int, lower: float, upper: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The fourth differences (3, count − 4) of V, log a and log ρ, and what rounding alone could make of them."""
    spacing = (upper - lower) / count
    t = lower + (np.arange(count) + 0.5) * spacing
    V, a, log_density = sample(problem, [t if i == axis else y[None] for i, y in enumerate(probe)], checked=False)
    with np.errstate(all="ignore"):
        values = np.stack([np.broadcast_to(f.ravel(), count) for f in (V, np.log(a), log_density)])
    values = np.fmin(values, HUGE).clip(-HUGE)
    steps = abs(np.diff(values))
    slopes = np.minimum(steps[:, :-3], steps[:, 3:]) / spacing  # beside a jump, not across it
    precision = max(EPSILON, *(coefficient.rounding for coefficient in problem.original.given))
    in_values = precision * (abs(values[:, 2:-2]) + 1)
    in_points = problem.coordinate_rounding * max(1, abs(upper)) * slopes
    return abs(np.diff(values, 4)), NOISE * (in_values + in_points)
