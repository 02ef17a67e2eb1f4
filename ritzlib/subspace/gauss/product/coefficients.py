"""A problem's coefficients on a product grid, clipped to the range that floats and a cell's polynomials can carry."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.quadrature import along, grid, on_axis
from ritzlib.subspace.locate.scaling import ScaledProblem

POINTS_AT_ONCE = 2**16  # a user's function may need much memory for each
LOG_RANGE = 16  # of ρ within a cell. A steeper ρ would have all its weight on a few nodes, and give false modes
POTENTIAL_RANGE = 1e7  # of V within a cell, in units of its kinetic energy a/h². More would swamp that in rounding
HIGHEST = 1e20  # of V anywhere, in units of a. Under such a V, a mode decays within 1e-10 in y
HEADROOM = 1e3  # times the least |V|, added to each ceiling, so that a large constant in V is not clipped
LOG_FLOOR = -300  # of ρ, so that its square is a float
LOG_PEAK = 270  # ρ is rescaled so that its largest logarithm is at most this, to keep more of ρ above the floor
SOFTNESS = 10  # a depth s below the floor becomes 10 log(1 + s/10): smooth, and in the same order


class Coefficients(NamedTuple):
    """V = w/ρ, a = A/ρ and log ρ. Each is an array over the grid, or has no axes where it is constant."""

    V: np.ndarray
    a: np.ndarray
    log_density: np.ndarray

    def weighted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """w, A and ρ."""
        density = np.exp(self.log_density)
        return self.V * density, self.a * density, density


def sample(problem: ScaledProblem, lines: Sequence[np.ndarray], checked: bool = True) -> Coefficients:
    """The coefficients on the product of these lines of points. Unless they are `checked`, they may be NaN."""
    shape = tuple(map(len, lines))
    rows = max(1, POINTS_AT_ONCE // math.prod(shape[1:]))
    blocks = []
    for start in range(0, shape[0], rows):
        y = grid([lines[0][start : start + rows], *lines[1:]])
        blocks.append(problem.per_density(torch.from_numpy(y), checked))
    columns = zip(*blocks)
    return Coefficients(*(np.concatenate(c).reshape(shape) if np.ndim(c[0]) else np.asarray(c[0]) for c in columns))


def by_cell(reduce: Callable[..., np.ndarray], values: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """Reduce values at the nodes (..., nodes₁, …, nodes_d) to one for each cell, as with `np.min` or `np.sum`."""
    leading = values.shape[: max(0, values.ndim - len(axes))]
    values = np.broadcast_to(values, (*leading, *(len(axis.nodes) for axis in axes)))
    split = values.reshape(*leading, *(n for axis in axes for n in (axis.cells, axis.order)))
    return reduce(split, axis=tuple(range(len(leading) + 1, split.ndim, 2)))


def at_nodes(cell_values: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """Each cell's value, repeated at each of its nodes."""
    return cell_values[np.ix_(*(axis.cell_of_node for axis in axes))]


class Clipping:
    """Limits on the coefficients, from their values at the nodes. `stiffness` (d,) is the diagonal of `matrix`.

    ρ is divided by exp(`log_offset`). V is clipped at each cell's `ceiling`, and no ceiling is above `highest`.
    The error bars count what this changes, and splitting a cell changes less.
    """

    def __init__(self, sampled: Coefficients, axes: Sequence[Axis], stiffness: np.ndarray) -> None:
        self.axes, self.stiffness = axes, stiffness
        peak = np.clip(np.ptp(sampled.log_density) + LOG_FLOOR, 0, LOG_PEAK)
        self.log_offset = float(sampled.log_density.max() - peak)
        V, a = by_cell(np.min, sampled.V, axes), by_cell(np.min, sampled.a, axes)
        kinetic = a * sum(on_axis(stiffness[i] / axis.widths**2, i, len(axes)) for i, axis in enumerate(axes))
        self.highest = HEADROOM * abs(V.min()) + HIGHEST * a.max()
        self.ceiling = np.minimum(V + POTENTIAL_RANGE * kinetic + HEADROOM * abs(V), self.highest)

    def clipped(self, sampled: Coefficients, cells: Sequence[np.ndarray]) -> Coefficients:
        """With V under the ceiling, and ρ a float. `cells` gives the cell of each grid point, axis by axis."""
        V = sampled.V
        if V.ndim and V.max() > self.ceiling.min():
            V = np.minimum(V, self.ceiling[np.ix_(*cells)])
        log_density = np.minimum(sampled.log_density - self.log_offset, -LOG_FLOOR)
        depth = np.maximum(LOG_FLOOR - log_density, 0)
        return Coefficients(V, sampled.a, log_density + depth - SOFTNESS * np.log1p(depth / SOFTNESS))

    def flattened(self, sampled: Coefficients) -> Coefficients:
        """What K and M use at the nodes: `clipped`, and with log ρ raised to within `LOG_RANGE` of each cell's peak.

        A steep fall of ρ keeps modes out. Where the fall is flattened, an added potential does that instead.
        """
        V, a, log_density = self.clipped(sampled, [axis.cell_of_node for axis in self.axes])
        if not log_density.ndim:
            return Coefficients(V, a, log_density)
        peak = at_nodes(by_cell(np.max, log_density, self.axes), self.axes)
        log_range = at_nodes(by_cell(np.ptp, log_density, self.axes), self.axes)
        is_altered = (log_range > LOG_RANGE) | (log_density < LOG_FLOOR)
        if is_altered.any():
            V = V + is_altered * at_nodes(self._hardy_potential(sampled), self.axes)
        compression = LOG_RANGE / np.maximum(log_range, LOG_RANGE)
        return Coefficients(V, a, log_density + (peak - log_density) * (1 - compression))

    def _hardy_potential(self, sampled: Coefficients) -> np.ndarray:
        """For each cell, a potential that keeps modes out as the true fall of A would, and never more.

        Where log A falls at a rate of s or more, Hardy's inequality gives ∫ Au′² ≥ ∫ (s²/4) Au². We take the least s
        over a cell and its neighbours, and 0 if A has a maximum among them, or an end toward which it rises.
        """
        log_diffusion = np.log(sampled.a) + sampled.log_density
        rates_squared = np.zeros(())
        for i, axis in enumerate(self.axes):
            slopes = along(axis.differentiation, log_diffusion, i)
            least, most = (np.moveaxis(by_cell(f, slopes, self.axes), i, 0) for f in (np.min, np.max))
            most[0] = np.maximum(most[0], 0)
            least[-1] = np.minimum(least[-1], 0)
            rising, falling = ndimage.minimum_filter(least, 3), -ndimage.maximum_filter(most, 3)
            rate = np.moveaxis(np.maximum(rising, falling).clip(0), 0, i)
            rates_squared = rates_squared + self.stiffness[i] * rate**2
        return np.minimum(by_cell(np.min, sampled.a, self.axes) * rates_squared / 4, self.highest)
