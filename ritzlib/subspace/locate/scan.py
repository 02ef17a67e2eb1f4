"""Starting points in other basins. A *dip* is a local minimum of the potential along a ray, so it lies past a hill."""

import numpy as np

from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape

RADII = 32  # points on a ray: about eight for each factor of ten in the distance
NEAREST, FARTHEST = 1.0, 1e4  # in widths of the well; a bounded domain is scanned to its far end
CLOSE_RADII = np.geomspace(4, 64, 16)  # in widths. Training meets a nearer well; rays would miss a small farther one
CLOSE_WORK = 2**20  # points times dimensions, at each of these radii
SPREAD = 0.1  # of the random points around a sag, relative to its distance
WAYPOINTS = np.array([0.11, 0.23, 0.5, 0.71, 0.87])  # of a segment; uneven, so that not all meet a lattice's wells
MOST_BASINS = 32  # each costs a descent
ROUNDING = 1e-12  # relative, of a height


def dips_around(
    landscape: Landscape, wells: Gaussians, nearest: float = NEAREST, farthest: float = FARTHEST
) -> np.ndarray:
    """The dips (n, d) on random rays from these wells, lowest first.

    The radii are spread evenly in the logarithm, and shifted at random from ray to ray.
    """
    domain = landscape.domain
    evaluations = 2 ** (15 + min(domain.dim, 4))  # above four dimensions, no number would fill the space
    evaluations_per_point = 1 + domain.dim * landscape.weighted
    rays = max(1, evaluations // (RADII * len(wells) * evaluations_per_point))
    directions = _directions(landscape.rng, rays, domain.dim)

    diameter = 2 * np.linalg.norm(domain.half_widths[np.isfinite(domain.half_widths)]) / wells.widths.min()
    span = (diameter if domain.bounded else max(diameter, farthest)) / nearest
    radii = nearest * span ** ((np.arange(RADII) + landscape.rng.random((rays, 1))) / (RADII - 2))

    origins = wells.centers[:, None, None]
    x = origins + (directions @ wells.axes)[:, :, None] * radii[..., None]  # (wells, rays, radii, d)
    heights = landscape.heights(x, origins)
    inner = heights[..., 1:-1]
    is_dip = (inner < heights[..., :-2] - ROUNDING * abs(inner)) & (inner <= heights[..., 2:])
    return x[:, :, 1:-1][is_dip][inner[is_dip].argsort()]


def closer_look(landscape: Landscape, wells: Gaussians) -> np.ndarray:
    """Starting points (n, d) for the small wells that most rays of `dips_around` pass by, above three dimensions.

    Far more rays cover only the `CLOSE_RADII`, and to touch a well's fringe is enough. Each start is the lowest of many
    random points around a place where the potential sags.
    """
    dim = landscape.domain.dim
    rays = max(1, CLOSE_WORK // (dim * len(wells) * (1 + dim * landscape.weighted)))
    samples = 1 + rays // len(CLOSE_RADII)  # around one sag; all together then cost as much as one radius
    found = []
    for around in _largest_sags(landscape, wells, rays):
        x = around.points(landscape.rng.normal(size=(samples, dim)))[0]
        found.append(x[landscape.heights(x, wells.centers[0]).argmin()])
    return np.reshape(found, (-1, dim))


def _largest_sags(landscape: Landscape, wells: Gaussians, rays: int) -> list[Gaussians]:
    """At each inner one of the `CLOSE_RADII`, a Gaussian around the largest sag on so many `rays` from each well.

    With the heights a, b, c in turn along a ray, the *sag* at b is ((a + c)/2 − b)/|c − a|. It is about 0.1 on a
    parabola and over ½ at a dip, so a well on a steep slope stands out before it makes a dip.
    """
    steps = (_directions(landscape.rng, rays, landscape.domain.dim) @ wells.axes).reshape(len(wells) * rays, -1)
    steps *= (CLOSE_RADII[1] / CLOSE_RADII[0]) ** landscape.rng.random((len(steps), 1))  # fills the gaps between radii
    origins = wells.centers.repeat(rays, 0)
    heights = np.array([landscape.heights(origins + radius * steps, origins) for radius in CLOSE_RADII])

    a, b, c = heights[:-2], heights[1:-1], heights[2:]
    sags = ((a + c) / 2 - b) / (abs(c - a) + ROUNDING * abs(b))
    sags = np.where((np.maximum(a, c) < HUGE) & (sags > 0), sags, 0)
    best, radii = sags.argmax(1), CLOSE_RADII[1:-1, None]
    around = Gaussians(origins[best] + radii * steps[best], SPREAD * radii * wells.widths[best // rays], wells.frame)
    return [around[[i]] for i in np.flatnonzero(sags.any(1))]


def _directions(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    """Random unit vectors (count, d). Every fourth keeps only one or two coordinates, since wells often lie so."""
    directions = rng.normal(size=(count, dim))
    ranks = rng.random(directions[::4].shape).argsort(1)
    directions[::4] *= ranks < rng.integers(1, 3, (len(ranks), 1))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def first_in_each_basin(
    landscape: Landscape, points: np.ndarray, wanted: np.ndarray, level: float | None = None
) -> list[int]:
    """The indices of the `wanted` (n,) points (n, d) that share a basin with no earlier one; at most `MOST_BASINS`.

    Two points share a basin unless the segment between them rises above both: the hill–valley test (Ursem, 1999). With
    a `level`, the hill must reach a tenth of the way up to that, so that a nearly flat valley counts as one basin.
    """
    heights = landscape.heights(points, points[0])
    least_hills = heights if level is None else heights + (level - heights) / 10
    waiting = np.arange(len(points))
    chosen: list[int] = []
    while wanted[waiting].any() and len(chosen) < MOST_BASINS:
        first, waiting = waiting[0], waiting[1:]
        if wanted[first]:
            chosen.append(first)
        segments = points[first] + WAYPOINTS[:, None, None] * landscape.offsets(points[first], points[waiting])
        hills = landscape.heights(segments, points[0]).max(0)
        waiting = waiting[hills > np.maximum(least_hills[first], least_hills[waiting])]
    return chosen
