"""How small the cells must be so that no mode hides in a narrow well.

If the cells cannot follow a well of V, its mode's Ritz value is too high to be among those computed, and no residual
reveals it. So we ask for cells that resolve the ground state of every well below the level, to within the spread.
Once that state is among the Ritz pairs, its own residual guides the refinement.
"""

import numpy as np
from scipy import ndimage

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import by_cell
from ritzlib.subspace.gauss.product.scan import Scan
from ritzlib.subspace.gauss.quadrature import on_axis

WALL_HEIGHT = 4  # times a well's depth; higher up its sides, a mode has died away
HARD_WALL = 1e4  # times a well's depth; a mode's tail in so high a wall is worth about 1% of the depth
LOG_ACCURACY = 8  # the tails are to err by exp(−8) of the spread
ROUNDING = 1e-13  # of V; a smaller rise makes no well


def coarseness(scan: Scan, spread: float) -> np.ndarray:
    """For each slab, its width over the largest that resolves the wells."""
    return np.concatenate([_along_axis(scan, i, spread) for i in range(scan.discrete.dim)])


def _along_axis(scan: Scan, i: int, spread: float) -> np.ndarray:
    """Here axis i comes first: `heights` is (scan's points, other cells…), and the rest is (cells, other cells…)."""
    discrete, axis, starts = scan.discrete, scan.discrete.axes[i], scan.axes[i].starts
    level = scan.level + discrete.transverse_binding[i]
    heights = np.moveaxis(scan.least_V[i], i, 0) - level
    lowest, highest = np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)
    depths = np.maximum.reduceat(np.maximum(-heights, 0) * _is_local_minimum(heights, level), starts)
    stiffness = np.moveaxis(by_cell(np.min, discrete.coefficients.a, discrete.axes), i, 0) * discrete.matrix[i, i]

    # Within a well, a mode oscillates with a kinetic energy of up to V's range there.
    depths_nearby = ndimage.maximum_filter1d(depths, 3, 0, mode="wrap" if axis.periodic else "nearest")
    kinetic = np.minimum(WALL_HEIGHT * depths_nearby, highest - lowest) * (lowest < 0) + discrete.robin_binding(i)
    for_waves = _cells_per_length_for_waves(axis, kinetic / stiffness, kinetic / spread)
    for_tails = _cells_per_length_for_tails(axis, depths, lowest, stiffness, spread)
    return axis.widths * np.maximum(for_waves, for_tails).reshape(axis.cells, -1).max(1)


def _is_local_minimum(heights: np.ndarray, level: float) -> np.ndarray:
    """Along the first axis. The edge of a flat bottom counts."""
    steps = np.diff(heights, axis=0, prepend=heights[:1], append=heights[-1:])
    before, after = -steps[:-1], steps[1:]  # the rises to the neighbouring points
    return (np.minimum(before, after) >= 0) & (np.maximum(before, after) > ROUNDING * (abs(heights) + abs(level)))


def _cells_per_length_for_waves(axis: Axis, wavenumber_squared: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    """1/h, at which the relative error of a wave's energy, about (hk/p)²ᵖ at the degree p, is 1/(1 + `accuracy`)."""
    return np.sqrt(wavenumber_squared) / axis.degree * (1 + accuracy) ** (0.5 / axis.degree)


def _cells_per_length_for_tails(
    axis: Axis, depths: np.ndarray, heights: np.ndarray, stiffness: np.ndarray, spread: float
) -> np.ndarray:
    """1/h, for the cells at these `heights` above the level, into which the wells' modes decay like exp(−κt).

    At a distance t from its well, a tail's relative error is about exp(−2κt − 2p²/κh). To keep that below exp(−L),
    h = 2p²/L · (1/κ + 8t/L) is enough.
    """
    needed = np.zeros(depths.shape)
    for cell in np.flatnonzero(depths.reshape(axis.cells, -1).any(1)).tolist():
        depth = depths[cell]
        t = on_axis(axis.distances(cell), 0, depths.ndim)
        is_entered = (heights >= 0) & (heights < HARD_WALL * depth)
        kappa = np.sqrt(np.maximum(heights, depth) / stiffness)
        L = LOG_ACCURACY + np.log1p(depth / spread)
        needed = np.maximum(needed, is_entered * kappa * L / (2 * axis.degree**2 * (1 + 8 * kappa * t / L)))
    return needed
