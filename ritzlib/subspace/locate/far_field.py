"""What the potential does far out on a domain without an end: where the continuum begins, and whether it falls away."""

import math

import numpy as np

from ritzlib.subspace.locate.descent import energies_with_walls
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape

RAYS = 96  # in random directions from the lowest well
RADII = np.geomspace(0.5, 1e6, 200)  # along a ray, in widths of that well; neighbours differ by 8%
REACH = 0.7  # of the distance to the nearest barrier's top; short of it, since the rays may miss a nearer one


def far_field(landscape: Landscape, well: Gaussians, escaped: Gaussians) -> tuple[float, float]:
    """The *threshold* above which no mode is bound, and the *reach*, in widths, beyond which V may fall away.

    The potential *falls away* along a ray if it rises from the `well` and ends below it, as x² − x³ does. The threshold
    is then the lowest barrier. Otherwise the reach is infinite, and the threshold is the least height at the rays'
    ends, or the energy of a Gaussian that `escaped` along a valley in its descent.
    """
    if landscape.domain.bounded:
        return math.inf, math.inf
    escaped_levels, quanta = energies_with_walls(landscape, escaped) if len(escaped) else np.zeros((2, 0))
    escaped_levels += escaped.excitations(landscape.domain.symmetry, quanta, 1)[:, 0]  # of fermions that stay behind
    escape_directions = (escaped.centers - well.centers) @ np.linalg.inv(well.axes[0])
    directions = landscape.rng.normal(size=(RAYS, landscape.domain.dim))
    directions = np.vstack([directions, escape_directions[escape_directions.any(1)]])
    V = along_rays(landscape, well, directions / np.linalg.norm(directions, axis=1, keepdims=True), RADII)
    falls = (V.max(1) > V[:, 0]) & (V[:, -1] < V[:, 0].min())
    if falls.any():
        return float(V[falls].max(1).min()), float(REACH * RADII[V[falls].argmax(1)].min())
    is_unconfined = escaped.widths.max(1, initial=0) > RADII[-1] * well.widths.max()
    threshold = min(V[:RAYS, -1].min(), escaped_levels[is_unconfined].min(initial=HUGE))
    return float(threshold) if threshold < HUGE / 100 else math.inf, math.inf


def along_rays(landscape: Landscape, well: Gaussians, directions: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The effective potential (rays, radii) around a well, in its widths. A NaN takes the last value before it."""
    x = well.centers + (directions @ well.axes[0])[:, None] * radii[:, None]
    V = landscape.effective_potential(x, well.centers)
    last_known = np.maximum.accumulate(np.arange(len(radii)) * ~np.isnan(V), 1)
    return np.fmin(np.take_along_axis(V, last_known, 1), HUGE)
