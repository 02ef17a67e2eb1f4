"""Look for other basins: a dip of the potential along a ray from a well lies beyond a hill."""

import numpy as np

from ritzlib.subspace.locate.landscape import Gaussians, Landscape

RADII = 32  # on a ray
NEAREST, FARTHEST = 1.0, 1e4  # in widths of the well; a bounded domain is scanned to its far end
WAYPOINTS = np.array([0.11, 0.23, 0.5, 0.71, 0.87])  # uneven, so that they do not all meet a lattice's wells
MOST_BASINS = 32
ROUNDING = 1e-12  # of a height


def evaluations(dim: int) -> int:
    """Of the coefficients, in one scan. Above four dimensions no number would fill the space."""
    return 2 ** (15 + min(dim, 4))


def dips_around(land: Landscape, wells: Gaussians, nearest: float = NEAREST, farthest: float = FARTHEST) -> np.ndarray:
    """The points (n, d) on random rays from these wells at which the height has a local minimum, lowest first.

    The radii are spread evenly in the logarithm, and shifted at random from ray to ray. A quarter of the rays follow an
    axis or lie in a plane of two, where a well is likelier than elsewhere.
    """
    dim, domain = land.domain.dim, land.domain
    rays = max(1, evaluations(dim) // (RADII * len(wells) * (1 + dim * land.weighted)))
    directions = land.rng.normal(size=(rays, dim))
    ranks = land.rng.random(directions[::4].shape).argsort(1)
    directions[::4] *= ranks < land.rng.integers(1, 3, (len(ranks), 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    across = 2 * np.linalg.norm(domain.half_widths[np.isfinite(domain.half_widths)]) / wells.widths.min()
    span = (across if domain.bounded else max(across, farthest)) / nearest
    radii = nearest * span ** ((np.arange(RADII) + land.rng.random((rays, 1))) / (RADII - 2))

    origins = wells.centers[:, None, None]
    x = origins + (directions @ wells.axes)[:, :, None] * radii[..., None]
    heights = land.heights(x, origins)
    inner = heights[..., 1:-1]
    is_dip = (inner < heights[..., :-2] - ROUNDING * abs(inner)) & (inner <= heights[..., 2:])
    return x[:, :, 1:-1][is_dip][inner[is_dip].argsort()]


def first_in_each_basin(
    land: Landscape, points: np.ndarray, wanted: np.ndarray, level: float | None = None
) -> list[int]:
    """The indices of the `wanted` (n,) points (n, d) that share a basin with no earlier one; at most `MOST_BASINS`.

    Two points share a basin unless the way between them rises above both: the hill–valley test (Ursem, 1999). With a
    `level`, the hill must reach a tenth of the way up to that, so that a level valley counts as one basin.
    """
    heights = land.heights(points, points[0])
    tops = heights if level is None else heights + (level - heights) / 10
    waiting = np.arange(len(points))
    chosen: list[int] = []
    while wanted[waiting].any() and len(chosen) < MOST_BASINS:
        first, waiting = waiting[0], waiting[1:]
        chosen += [first] if wanted[first] else []
        ways = points[first] + WAYPOINTS[:, None, None] * land.offsets(points[first], points[waiting])
        waiting = waiting[land.heights(ways, points[0]).max(0) > np.maximum(tops[first], tops[waiting])]
    return chosen
