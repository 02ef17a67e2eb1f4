"""The scan: a much denser quadrature of the coefficients, which shows what the Gauss rule misses of them.

The modes are polynomials in each cell, so they need not be evaluated on the scan. Instead each coefficient is projected
onto the cell's polynomials. With those values at its nodes, the Gauss rule gives the scan's integrals.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import Coefficients, by_cell, sample
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.indicators import NodalModes
from ritzlib.subspace.gauss.quadrature import along, gauss, on_axis, projection

SCAN_POINTS = {1: 2**17, 2: 2**9, 3: 2**6}  # on each axis at least, by dimension: some 10⁵ in all
FEWEST_PANELS = {1: 16, 2: 3, 3: 2}  # in a cell along an axis, so that small cells are checked too
MOST_PANELS = 128  # in one projection; a cell with more is projected in two stages, to keep the matrices small
THINNEST_LAYER = 1e-6  # of an axis. Thin layers on a wall are common, so there the panels shrink to about this
LAYER_RATIO, LAYER_NODES = 32, 4  # from one such panel to the next, and the nodes in each: few, as they are extra
TALL = 1e3  # in units of the energy scale: a taller feature of V counts as this tall, so that a pole's share is finite


@cache
def _composite_rule(order: int, panels: int, layers: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The points of a Gauss rule on each of the equal `panels` of [−1, 1], and the `projection` from them.

    At the lower and the upper end, `layers` more panels are cut off, each far thinner than the last.
    """
    lower, upper = (2 / panels / LAYER_RATIO ** np.arange(1, n + 1) for n in layers)
    edges = np.unique(np.r_[np.linspace(-1, 1, panels + 1), lower - 1, 1 - upper])
    halves = np.diff(edges) / 2
    rules = [gauss(LAYER_NODES)] * layers[0] + [gauss(order)] * panels + [gauss(LAYER_NODES)] * layers[1]
    points = np.concatenate([edge + half * (1 + s) for edge, half, (s, _) in zip(edges, halves, rules)])
    weights = np.concatenate([half * w for half, (_, w) in zip(halves, rules)])
    return points, projection(order, points, weights)


class CellScan:
    """A `_composite_rule`, as one or several equal pieces. Many `panels` must be a power of two."""

    def __init__(self, order: int, panels: int, layers: list[int]) -> None:
        n = max(1, panels // MOST_PANELS)
        layers_by_piece = [(layers[0] * (j == 0), layers[1] * (j == n - 1)) for j in range(n)]
        pieces = [_composite_rule(order, panels // n, at_ends) for at_ends in layers_by_piece]
        self.points = np.concatenate([(2 * j + 1 + s) / n - 1 for j, (s, _) in enumerate(pieces)])
        self.onto_pieces = [matrix for _, matrix in pieces]
        self.onto_cell = _composite_rule(order, n, (0, 0))[1]
        self.cuts = np.cumsum([len(s) for s, _ in pieces[:-1]], dtype=int)

    def project(self, values: np.ndarray, index: int) -> np.ndarray:
        pieces = [along(matrix, f, index) for matrix, f in zip(self.onto_pieces, np.split(values, self.cuts, index))]
        return pieces[0] if len(pieces) == 1 else along(self.onto_cell, np.concatenate(pieces, index), index)


class AxisScan:
    """At least `count` `points` along an `axis`, in `fewest` panels or more for each cell.

    `on_wall` marks the lower and the upper end, unless they are artificial. Each cell's points begin at `starts`.
    """

    def __init__(self, axis: Axis, count: int, fewest: int, on_wall: np.ndarray) -> None:
        shares = axis.widths / axis.length
        powers_of_two = 2 ** np.ceil(np.log2(count * shares / axis.order))  # few sizes, so that the rules are cached
        panels = np.maximum(powers_of_two, fewest).astype(int)
        needed = np.log(shares / panels / THINNEST_LAYER)[[0, -1]] / math.log(LAYER_RATIO)
        layers = np.zeros((axis.cells, 2), int)
        layers[[0, -1], [0, 1]] = on_wall * needed.clip(0).astype(int)
        self.cells = [CellScan(axis.order, n, at_ends) for n, at_ends in zip(panels.tolist(), layers.tolist())]
        counts = np.array([len(cell.points) for cell in self.cells])
        self.starts = counts.cumsum() - counts
        self.cell_of_point = np.repeat(np.arange(axis.cells), counts)
        s = np.concatenate([cell.points for cell in self.cells])
        self.points = axis.breaks[self.cell_of_point] + axis.widths[self.cell_of_point] * (1 + s) / 2

    def project(self, values: np.ndarray, index: int) -> np.ndarray:
        """From values at the scan's points, along the array's axis `index`, to their projection at the Gauss nodes."""
        pieces = np.split(values, self.starts[1:], index)
        return np.concatenate([cell.project(f, index) for cell, f in zip(self.cells, pieces)], index)


class Scan:
    """The scan replaces the Gauss rule on one axis after another, so that each axis gets its share of the error.

    `corrections[i]` is what the step for axis i adds to w, A and ρ at the nodes. `relative_corrections[i]` is the same
    for (V − `level`)/`energy_scale`, log a and log ρ. `least_V[i]` is V at the scan's points along axis i, at its
    least within each cell of the other axes. `true_density` is ρ at the nodes before it was flattened.
    """

    def __init__(self, discrete: DiscreteProblem, level: float, energy_scale: float) -> None:
        self.discrete, self.level, self.energy_scale = discrete, level, energy_scale
        self.axes = [
            AxisScan(axis, SCAN_POINTS[discrete.dim], FEWEST_PANELS[discrete.dim], on_wall)
            for axis, on_wall in zip(discrete.axes, discrete.on_wall)
        ]
        self.points = math.prod(len(axis.points) for axis in self.axes)
        lines = [axis.nodes for axis in discrete.axes]
        cells = [axis.cell_of_node for axis in discrete.axes]
        on_nodes = on_grid = discrete.clipping.clipped(discrete.sampled, cells)
        self.true_density = np.exp(on_nodes.log_density)

        weighted = [list(on_nodes.weighted())]
        relative = [self._relative(on_nodes)]
        for i, axis in enumerate(self.axes):
            lines[i], cells[i] = axis.points, axis.cell_of_point
            if any(values.ndim for values in on_grid):
                on_grid = discrete.clipping.clipped(sample(discrete.problem, lines), cells)
            weighted.append([self._project(values, i) for values in on_grid.weighted()])
            relative.append([self._project(values, i) for values in self._relative(on_grid)])
        self.least_V = [self._least_across(on_grid.V, i) for i in range(discrete.dim)]
        self.relative_corrections = [list(map(np.subtract, new, old)) for old, new in pairwise(relative)]

        # What flattening changed is missed too. It is charged to the axes along which ρ is steep.
        flattening = list(map(np.subtract, weighted[0], discrete.coefficients.weighted()))
        self.corrections = []
        for (old, new), share in zip(pairwise(weighted), _shares_of_slope(discrete, on_nodes.log_density)):
            self.corrections.append([after - before + share * f for before, after, f in zip(old, new, flattening)])

    def eigenvalue_corrections(self, modes: NodalModes) -> np.ndarray:
        """To first order, δλ = ∫ (δw − λδρ)u² + δA|∇u|². For each axis's step and each cell: (d, cells₁, …, m)."""
        discrete, squares = self.discrete, modes.u**2
        integrands = ((w - modes.values * rho) * squares + A * modes.gradient_squared for w, A, rho in self.corrections)
        integrals = np.array([by_cell(np.sum, f * discrete.weights, discrete.axes) for f in integrands])
        return np.moveaxis(integrals, 1, -1)

    def unresolved_shares(self) -> np.ndarray:
        """The `relative_corrections` in each cell (d, cells₁, …), as shares of the whole volume.

        They do not depend on the modes, since a feature where those are small may hold a new one. V counts only in
        cells where it falls below the level.
        """
        axes, volumes = self.discrete.axes, self.discrete.weights / self.discrete.weights.sum()
        is_low = np.minimum.reduceat(self.least_V[0], self.axes[0].starts) < self.level
        shares = []
        for corrections in self.relative_corrections:
            V, log_a, log_density = (abs(by_cell(np.sum, f * volumes, axes)) for f in corrections)
            shares.append(V * is_low + log_a + log_density)
        return np.array(shares)

    def _relative(self, coefficients: Coefficients) -> list[np.ndarray]:
        height = TALL * np.tanh((coefficients.V - self.level) / (TALL * self.energy_scale))
        return [height, np.log(coefficients.a), coefficients.log_density]

    def _project(self, values: np.ndarray, last: int) -> np.ndarray:
        """To the nodes, from the grid that has the scan's points on the axes up to `last`. A constant stays."""
        for i in range(last + 1 if values.ndim else 0):
            values = self.axes[i].project(values, i)
        return values

    def _least_across(self, V: np.ndarray, axis: int) -> np.ndarray:
        for i in range(V.ndim):
            if i != axis:
                V = np.minimum.reduceat(V, self.axes[i].starts, i)
        return np.broadcast_to(V, [len(scan.points if i == axis else scan.cells) for i, scan in enumerate(self.axes)])


def _shares_of_slope(discrete: DiscreteProblem, log_density: np.ndarray) -> np.ndarray:
    """Each axis's share (d, …) in how much log ρ changes across a cell."""
    if not log_density.ndim:
        return np.zeros(discrete.dim)
    changes = []
    for i, axis in enumerate(discrete.axes):
        widths = on_axis(axis.widths[axis.cell_of_node], i, discrete.dim)
        changes.append(abs(along(axis.differentiation, log_density, i)) * widths + 1e-9)  # equal shares where flat
    return np.array(changes) / sum(changes)
