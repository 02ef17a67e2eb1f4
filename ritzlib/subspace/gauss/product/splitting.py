"""Where to split a cell: in the middle, unless a coefficient is much rougher at one point than around it."""

from typing import NamedTuple

import numpy as np

from ritzlib.subspace.gauss.product.coefficients import sample
from ritzlib.subspace.gauss.product.discrete import EPSILON
from ritzlib.subspace.locate.scaling import ScaledProblem

GRADING = 1 / 6  # toward a singular point; about the best ratio for high degrees (Gui and Babuška, 1986)
STANDS_OUT = 100  # a feature's roughness, over that of most of the cell
FIRST_POINTS, ZOOM_POINTS = 2048, 64
PINNED = 1e6  # a point that stays rough down to this many roundings of a coordinate is a jump, a kink or a pole


class Feature(NamedTuple):
    """Its place on a line, or NaN if there is none, and the width down to which it is rough."""

    place: float
    width: float


def split_point(problem: ScaledProblem, cell: np.ndarray, axis: int, origins: np.ndarray) -> float:
    """Where to split a `cell` (d, 2) across an `axis`, from the coefficients on the lines through the `origins`.

    A jump that all lines meet at one place becomes a cell's end, and so does a pole. A feature that is less sharp, or
    at an end already, is closed in on.
    """
    (lower, upper), sharp = cell[axis], PINNED * problem.coordinate_rounding * max(1, abs(cell).max())
    features = [roughest(problem, origin, axis, cell[axis]) for origin in origins]
    disagreement = np.ptp([feature.place for feature in features])
    if not disagreement < 0.02 * (upper - lower):  # no feature, or one that crosses the cell at a slant
        return (lower + upper) / 2
    place, width = features[0]
    if width > sharp and len(cell) > 1:  # the lines may have passed beside a pole
        (place, width), disagreement = _peak(problem, cell, axis, origins[0], features[0]), 0
    if max(width, disagreement) < sharp < min(place - lower, upper - place) / 50:  # and leave no sliver
        return place
    return float(np.clip(place, lower + GRADING * (upper - lower), upper - GRADING * (upper - lower)))


def _peak(problem: ScaledProblem, cell: np.ndarray, axis: int, origin: np.ndarray, feature: Feature) -> Feature:
    """Move to the roughest point along each axis in turn. Each round gains about three digits of a pole's place."""
    point = origin.copy()
    point[axis] = feature.place
    for i in np.tile(np.roll(np.arange(len(cell)), -1 - axis), 3):
        found = roughest(problem, point, i, cell[i])
        if np.isnan(found.place):
            break
        point[i], feature = found.place, found if i == axis else feature
    return feature


def roughest(problem: ScaledProblem, origin: np.ndarray, axis: int, ends: np.ndarray) -> Feature:
    """On a line, zoom in on the coefficients' largest fourth difference until it sinks into rounding."""
    (lower, upper), samples = ends, FIRST_POINTS
    roughness, rounding = _roughness(problem, origin, axis, lower, upper, samples)
    excess = roughness / (STANDS_OUT * np.quantile(roughness, 0.75, 1, keepdims=True) + rounding)
    if not excess.max() > 1:
        return Feature(np.nan, np.inf)
    field, s = excess.max(1).argmax(), np.linspace(0, 1, roughness.shape[1])
    score = roughness[field] * (excess[field] > 1) * (0.05 + s * (1 - s))  # of equal features, take a central one
    while score.any() and upper - lower > 4 * problem.coordinate_rounding * max(1, abs(upper)):
        lower, upper = lower + (score.argmax() + np.array([0, 5])) * (upper - lower) / samples
        roughness, rounding = _roughness(problem, origin, axis, lower, upper, samples := ZOOM_POINTS)
        score = roughness[field] * (roughness[field] > rounding[field])
    return Feature((lower + upper) / 2, upper - lower)


def _roughness(
    problem: ScaledProblem, origin: np.ndarray, axis: int, lower: float, upper: float, samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The fourth differences (3, samples − 4) of V, log a and log ρ, and what rounding alone could make of them."""
    spacing = (upper - lower) / samples
    t = lower + (np.arange(samples) + 0.5) * spacing
    V, a, log_density = sample(problem, [t if i == axis else y[None] for i, y in enumerate(origin)], checked=False)
    with np.errstate(all="ignore"):
        values = np.stack([np.broadcast_to(f.ravel(), samples) for f in (V, np.log(a), log_density)])
    values = np.fmin(values, 1e250).clip(-1e250)  # where a formula overflows, it shows as a jump
    steps = abs(np.diff(values))
    slopes = np.minimum(steps[:, :-3], steps[:, 3:]) / spacing  # beside a jump, not across it
    noise = max(EPSILON, *(coefficient.rounding for coefficient in problem.original.given))
    blur = problem.coordinate_rounding * max(1, abs(upper))
    return abs(np.diff(values, 4)), 64 * (noise * (abs(values[:, 2:-2]) + 1) + blur * slopes)
