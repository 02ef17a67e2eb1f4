"""What the potential does far out on a domain without an end: where the continuum begins, and whether it falls away."""

import math

import numpy as np

from ritzlib.subspace.locate.descent import energies_with_walls
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape

RAYS = 96
RADII = np.geomspace(0.5, 1e6, 200)  # in widths of the well
WITHIN = 0.7  # of the distance to the nearest barrier: the reach


def far_field(land: Landscape, well: Gaussians, escaped: Gaussians) -> tuple[float, float]:
    """The threshold above which no mode is bound, and the *reach*: the widths beyond which the potential may fall away.

    It falls away along a ray if it rises from the `well` and ends below it. The threshold is then the lowest barrier.
    Otherwise it is the least height at the rays' ends, or the energy of a Gaussian that `escaped` along a valley.
    """
    if land.domain.bounded:
        return math.inf, math.inf
    free_levels = energies_with_walls(land, escaped)[0] if len(escaped) else np.zeros(0)
    ways_out = (escaped.centers - well.centers) @ np.linalg.inv(well.axes[0])
    directions = np.vstack([land.rng.normal(size=(RAYS, land.domain.dim)), ways_out[ways_out.any(1)]])
    V = along_rays(land, well, directions / np.linalg.norm(directions, axis=1, keepdims=True), RADII)
    falls = (V.max(1) > V[:, 0]) & (V[:, -1] < V[:, 0].min())
    if falls.any():
        return float(V[falls].max(1).min()), float(WITHIN * RADII[V[falls].argmax(1)].min())
    is_unconfined = escaped.widths.max(1, initial=0) > RADII[-1] * well.widths.max()
    threshold = min(V[:RAYS, -1].min(), free_levels[is_unconfined].min(initial=HUGE))
    return float(threshold) if threshold < HUGE / 100 else math.inf, math.inf


def along_rays(land: Landscape, well: Gaussians, directions: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The heights (rays, radii) from a well, in its widths. Where a formula overflows, the last height goes on."""
    x = well.centers + (directions @ well.axes[0])[:, None] * radii[:, None]
    V = land.effective_potential(x, well.centers)
    last_known = np.maximum.accumulate(np.arange(len(radii)) * ~np.isnan(V), 1)
    return np.fmin(np.take_along_axis(V, last_known, 1), HUGE)
