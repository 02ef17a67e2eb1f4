"""A problem's coefficients on a product grid, in a form that a cell's polynomials can carry."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage

from ritzlib.subspace.gauss.product.axis import Axis, along, on_axis
from ritzlib.subspace.locate.scaling import ScaledProblem

POINTS_AT_ONCE = 2**16
LOG_RANGE = 16  # of ρ within a cell. A steeper weight would leave all of it on a few nodes, and give false modes
POTENTIAL_RANGE = 1e7  # of V within a cell, in units of its kinetic energy a/h². More would swamp that in rounding
HIGHEST = 1e20  # of V anywhere. A mode enters so high a wall by 1e-10 of the window
LOG_FLOOR = -300  # of ρ, so that its square is a float. Below, ρ is `buried`
LOG_PEAK = 270  # the most to which the peak is raised, to keep more of ρ above the floor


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
    """The coefficients on the product of these lines of points."""
    shape = tuple(map(len, lines))
    rows = max(1, POINTS_AT_ONCE // math.prod(shape[1:]))
    blocks = []
    for start in range(0, shape[0], rows):
        grid = np.meshgrid(lines[0][start : start + rows], *lines[1:], indexing="ij", copy=False)
        y = torch.from_numpy(np.stack(grid, -1).reshape(-1, len(lines)))
        blocks.append(problem.per_density(y, checked))
    columns = zip(*blocks)
    return Coefficients(*(np.concatenate(c).reshape(shape) if np.ndim(c[0]) else np.asarray(c[0]) for c in columns))


def by_cell(reduce: Any, values: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """Reduce values at the nodes (..., n₁, n₂, …) to one for each cell (..., m₁, m₂, …), as with `np.min`."""
    leading = values.shape[: max(0, values.ndim - len(axes))]
    values = np.broadcast_to(values, (*leading, *(len(axis.nodes) for axis in axes)))
    split = values.reshape(*leading, *(n for axis in axes for n in (axis.cells, axis.order)))
    return reduce(split, axis=tuple(range(len(leading) + 1, split.ndim, 2)))


def at_nodes(cell_values: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """Each cell's value, at each of its nodes."""
    return cell_values[np.ix_(*(axis.cell for axis in axes))]


class Limits:
    """Keeps the coefficients within what a cell can carry. The scan reports where that matters, and the cell is split.

    `log_offset` is taken off log ρ. `highest` caps V everywhere, and `ceiling` in each cell.
    """

    def __init__(self, found: Coefficients, axes: Sequence[Axis], stiffness: np.ndarray) -> None:
        peak = np.clip(np.ptp(found.log_density) + LOG_FLOOR, 0, LOG_PEAK)
        self.axes, self.stiffness, self.log_offset = axes, stiffness, float(found.log_density.max() - peak)
        bending = sum(on_axis(stiffness[i] / axis.widths**2, i, len(axes)) for i, axis in enumerate(axes))
        lowest, a = by_cell(np.min, found.V, axes), by_cell(np.min, found.a, axes)
        within_a_cell = lowest + POTENTIAL_RANGE * a * bending + 1e3 * abs(lowest)
        self.highest = abs(lowest.min()) * 1e3 + HIGHEST * a.max()
        self.ceiling = np.minimum(within_a_cell, self.highest)

    def bounded(self, found: Coefficients, cells: Sequence[np.ndarray]) -> Coefficients:
        """Finite, and with V under the ceiling. `cells` gives the cell of each of the grid's points, axis by axis."""
        V = found.V
        if V.ndim and V.max() > self.ceiling.min():
            V = np.minimum(V, self.ceiling[np.ix_(*cells)])
        log_density = np.minimum(found.log_density - self.log_offset, -LOG_FLOOR)
        depth = np.maximum(LOG_FLOOR - log_density, 0)
        return Coefficients(V, found.a, log_density + depth - 10 * np.log1p(depth / 10))

    def for_the_rule(self, found: Coefficients) -> Coefficients:
        """The values at the nodes, `bounded`, and with log ρ flattened in the cells where it is too steep."""
        V, a, log_density = self.bounded(found, [axis.cell for axis in self.axes])
        if not log_density.ndim:
            return Coefficients(V, a, log_density)
        top, spread = (at_nodes(by_cell(f, log_density, self.axes), self.axes) for f in (np.max, np.ptp))
        is_altered = (spread > LOG_RANGE) | (log_density < LOG_FLOOR)
        if is_altered.any():
            V = V + is_altered * at_nodes(self._hardy_bound(found), self.axes)
        return Coefficients(V, a, log_density + (top - log_density) * (1 - LOG_RANGE / np.maximum(spread, LOG_RANGE)))

    def _hardy_bound(self, found: Coefficients) -> np.ndarray:
        """For each cell, a potential that keeps modes out as the weight's true fall would, and never more.

        Where log A falls at a rate of s or more, no mode has less energy than as²/4. We take the least s over a cell
        and its neighbours, and 0 if there is a crest among them, or an end toward which A rises.
        """
        log_diffusion, total = np.log(found.a) + found.log_density, np.zeros(())
        for i, axis in enumerate(self.axes):
            slopes = along(axis.derivative, log_diffusion, i)
            least, most = (np.moveaxis(by_cell(f, slopes, self.axes), i, 0) for f in (np.min, np.max))
            most[0], least[-1] = np.maximum(most[0], 0), np.minimum(least[-1], 0)
            rising, falling = ndimage.minimum_filter(least, 3), -ndimage.maximum_filter(most, 3)
            total = total + self.stiffness[i] * np.moveaxis(np.maximum(rising, falling).clip(0), 0, i) ** 2
        return np.minimum(by_cell(np.min, found.a, self.axes) * total / 4, self.highest)
