"""Adaptive Gauss rules for the modes' integrals, in up to three dimensions.

Each cell has a product rule, and probes just inside its faces. Its error along an axis is how far the polynomial
through the nodes misses the probes. That is far too much for a smooth integrand and about right for a jump, even for
one between the last node and the face, which no comparison of two Gauss rules can see.
"""

from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre

from ritzlib.problem.coefficient import Coefficient
from ritzlib.result.cells import Cells, cells_around
from ritzlib.result.density import Density, Integrals, Moments, NoMassError, values_at
from ritzlib.result.lobes import lobes_of
from ritzlib.result.walking import wrapped

NODES = {1: 16, 2: 16, 3: 12}  # on each axis of a cell
FIRST_CELLS = {1: 256, 2: 64, 3: 8}  # at least; they decide how narrow a feature of f is seen
MOST_CELLS = {1: 4096, 2: 2048, 3: 256}  # that refinement may add
FAST_GRIDS = 4  # times as many, where the modes have `on_grids`
PROBE = 1e-9  # its distance from the face, relative to the cell
THINNEST = 2.0**-40  # in the chart's coordinates, which are of order one
NUMBERS_AT_ONCE = 2**19
LOOSEST_NORM = 0.1  # modes whose ∫ρu² is farther from one were not found whole
LARGEST_LOG_NORM = 300  # beyond this the modes were normalised for a shifted energy, and their norm tells nothing
LOOSEST_ERROR = 0.1  # relative to ∫ρ|f|u²


class Sums(NamedTuple):
    """For each of c cells: its `Moments` over exp(log_scale); the mean of f; ∫ρ|f|Σu²; the largest errors (c, d)
    along each axis in the mass and in the matrix of f − mean; and the mass at each of its nodes."""

    log_scale: np.ndarray
    mass: np.ndarray
    f: np.ndarray
    squares: np.ndarray
    mean: np.ndarray
    size: np.ndarray
    mass_error: np.ndarray
    f_error: np.ndarray
    node_masses: np.ndarray


@dataclass
class Cubature:
    """The `cells`, with their `sums`."""

    cells: Cells
    sums: Sums

    @property
    def log_norm(self) -> float:
        """log ∫ρu², for the mean over the modes."""
        masses = self.sums.mass.diagonal(axis1=1, axis2=2).mean(1)
        with np.errstate(divide="ignore"):
            return float(np.logaddexp.reduce(self.sums.log_scale + np.log(masses)))

    @property
    def missing_mass(self) -> float:
        """How far ∫ρu² is from one."""
        if LARGEST_LOG_NORM < abs(self.log_norm) < np.inf:
            return 0.0
        return abs(float(np.expm1(self.log_norm)))

    @property
    def factors(self) -> np.ndarray:
        """What makes each cell's sums relative to that norm."""
        return _relative(self.sums.log_scale, self.log_norm)

    @property
    def doubts(self) -> list[str]:
        if self.missing_mass <= LOOSEST_NORM:
            return []
        return [f"∫ρu² came out as {np.exp(self.log_norm):.3g}, not 1: a part of the modes was missed, or ρ is another"]

    def moments(self) -> Moments:
        factors = self.factors
        return Moments(*(np.tensordot(factors, part, 1) for part in (self.sums.mass, self.sums.f, self.sums.squares)))

    def errors(self) -> tuple[np.ndarray, float]:
        """Each cell's error (c, d) along each axis, relative to the spread of f; and that spread."""
        moments, sums = self.moments(), self.sums
        mean, square = moments.f.diagonal().mean(), moments.squares.mean()
        spread = np.sqrt(max(square - mean**2, 1e-14 * square, 1e-300))
        levers = 1 + abs(sums.mean - mean) / spread
        return self.factors[:, None] * (sums.f_error / spread + levers[:, None] * sums.mass_error), spread

    def nodes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """At least `count` Gauss nodes (n, d), in halves of the cells if need be, and their weights (n,)."""
        cells, dim = self.cells, self.cells.widths.shape[1]
        t, weights = (part[1:-1] for part in _axis_rule(NODES[dim])[:2])  # without the probes
        grid, weights = np.array(list(product(t, repeat=dim))), np.prod(list(product(weights, repeat=dim)), 1)
        while len(cells) * len(grid) < count:
            cells = cells.halved(cells.widths.argmax(1))
        x, jacobian = cells.chart((cells.lower[:, None] + cells.widths[:, None] * grid).reshape(-1, dim))
        return x, jacobian * np.outer(cells.widths.prod(1), weights).ravel()

    def draw(self, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points (n, d) that nearly follow the density, and the logarithm (n,) of the density that they do follow.

        `uniform` (n, 1 + d) chooses a node, and a point in the box that the node's weight stands for.
        """
        dim = uniform.shape[1] - 1
        masses = self.factors[:, None] * self.sums.node_masses
        volumes = _rules(dim)[0]
        shares = (masses + masses.sum(1, keepdims=True) * volumes / 8).ravel()  # a node may lie on a mode's zero
        cumulative = shares.cumsum()
        chosen = np.searchsorted(cumulative, uniform[:, 0] * cumulative[-1], side="right").clip(max=len(shares) - 1)
        cell, node = np.divmod(chosen, len(volumes))
        weights = _axis_rule(NODES[dim])[1]
        index = np.stack(np.unravel_index(node, [len(weights)] * dim), 1)
        cells = self.cells[cell]
        within = weights.cumsum()[index] - uniform[:, 1:] * weights[index]
        x, jacobian = cells.chart(cells.lower + cells.widths * within)
        return x, np.log(shares[chosen] / cumulative[-1] / (volumes[node] * cells.widths.prod(1) * jacobian))


def integrate(density: Density, f: Coefficient, tol: float) -> Integrals:
    """The integrals of f, to within `tol` of its spread if the budget allows."""
    cubature = adapt(density, f, tol)
    errors, spread = cubature.errors()
    error, doubts = errors.sum() * spread, cubature.doubts
    size = cubature.factors @ cubature.sums.size / len(density.columns)
    if 0 < LOOSEST_ERROR * size < error:
        doubts.append(f"the integral did not settle: {f.name} is too rough, or too singular to have one")
    return Integrals(cubature.moments(), error, doubts)


def adapt(density: Density, f: Coefficient, tol: float) -> Cubature:
    """Halve the worst cells until the error is below `tol`, and then the widest ones while mass is missing."""
    cells = _first_cells(density)
    cubature = Cubature(cells, _sums(density, f, cells))
    budget = MOST_CELLS[density.dim] * (FAST_GRIDS if cells.on_grids else 1)
    while budget > 0:
        scores = cubature.errors()[0] * (cubature.cells.widths > THINNEST)
        if scores.sum() <= tol:
            if cubature.missing_mass <= min(100 * tol, LOOSEST_NORM):
                break
            scores = cubature.cells.widths**4
        worst = scores.max(1)
        chosen = np.argsort(-worst, kind="stable")[: min((worst > worst.max() / 8).sum(), budget // 2)]
        cubature = _refined(cubature, density, f, chosen, scores[chosen].argmax(1))
        budget -= 2 * len(chosen)
    if cubature.log_norm == -np.inf:
        raise NoMassError
    return cubature


def _first_cells(density: Density) -> Cells:
    """The modes' own cells or, if they have walkers, cells around those."""
    modes = density.modes
    walkers = modes.walkers(torch.Generator().manual_seed(0))
    if walkers is None:
        cells = modes.cells()
    else:
        lower, upper = modes.extent()
        margin = np.where(walkers.mixture.periods.numpy() > 0, np.inf, upper - lower)  # the tails reach beyond walkers
        least, most = modes.domain.bounds()
        lobes = [lobe.numpy() for lobe in lobes_of(torch.from_numpy(wrapped(walkers, walkers.x, modes.domain)))]
        cells = cells_around(lobes, np.maximum(least, lower - margin), np.minimum(most, upper + margin))
    while len(cells) < FIRST_CELLS[density.dim]:
        cells = cells.halved(cells.widths.argmax(1))
    return cells


def _relative(log_part: np.ndarray, log_whole: np.ndarray | float) -> np.ndarray:
    """part/whole from their logarithms. A whole without mass has parts of zero."""
    return np.exp(log_part - np.where(np.isneginf(log_whole), 0, log_whole))


def _refined(old: Cubature, density: Density, f: Coefficient, chosen: np.ndarray, axes: np.ndarray) -> Cubature:
    halves = old.cells[chosen].halved(axes)
    kept = np.delete(np.arange(len(old.cells)), chosen)
    sums = (np.concatenate([before[kept], new]) for before, new in zip(old.sums, _sums(density, f, halves)))
    return Cubature(old.cells[kept] + halves, Sums(*sums))


def _sums(density: Density, f: Coefficient, cells: Cells) -> Sums:
    step = max(1, NUMBERS_AT_ONCE // (_rules(density.dim).size * density.count))
    step = max(step, 4096 // _rules(density.dim).shape[1])  # fewer points would starve the network
    blocks = [_block_sums(density, f, cells[start : start + step]) for start in range(0, len(cells), step)]
    return Sums(*map(np.concatenate, zip(*blocks)))


def _block_sums(density: Density, f: Coefficient, cells: Cells) -> Sums:
    rules = _rules(density.dim)
    x, log_p, v = _at_nodes(density, cells)
    log_scale = log_p.max(1)
    p = _relative(log_p, log_scale[:, None])
    values = values_at(f, x, p.ravel() > 0, np.tile(rules[0] > 0, len(cells))).reshape(p.shape)

    node_masses = rules[0] * p
    mean = (node_masses * values).sum(1) / (node_masses.sum(1) + 1e-300)
    mass, mass_error = _matrices(v, p, rules)
    centred, f_error = _matrices(v, p * (values - mean[:, None]), rules)
    squares = ((node_masses * values**2)[:, None] @ v**2)[:, 0]
    size = (node_masses * abs(values)).sum(1)
    whole = centred + mean[:, None, None] * mass
    return Sums(log_scale, mass, whole, squares, mean, size, mass_error, f_error, node_masses)


def _at_nodes(density: Density, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes and probes (c · n, d), and `Density.at` there, (c, n) and (c, n, k), times the cells' volumes."""
    dim, nodes = density.dim, _axis_rule(NODES[density.dim])[0]
    grid = np.stack(np.meshgrid(*[nodes] * dim, indexing="ij"), -1).reshape(-1, dim)
    x, jacobian = cells.chart((cells.lower[:, None] + cells.widths[:, None] * grid).reshape(-1, dim))
    u = None
    if cells.on_grids:
        lines = cells.lower[..., None] + cells.widths[..., None] * nodes
        u = cells.on_grids(lines, density.count).reshape(len(x), -1)
    log_p, v = density.at(x, u)
    with np.errstate(divide="ignore"):
        log_p = (log_p + np.log(jacobian)).reshape(len(cells), -1) + np.log(cells.widths).sum(1, keepdims=True)
    return x, log_p, v.reshape(*log_p.shape, -1)


def _matrices(v: np.ndarray, g: np.ndarray, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """∫ g v_i v_j (c, k, k), and its largest error (c, d) along each axis."""
    rows = np.ascontiguousarray((v * g[..., None]).swapaxes(1, 2))
    value, *misses = ((rows * rule) @ v for rule in rules)
    largest = np.stack([abs(miss).max((1, 2)) for miss in misses], 1)
    return value, largest.reshape(len(v), -1, 2).mean(2)


@cache
def _axis_rule(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in [0, 1], a probe at either end; their weights; and two rows that give the misses at the probes."""
    nodes, weights = legendre.leggauss(count)
    probes = np.array([-1, 1]) * (1 - 2 * PROBE)
    extrapolation = legendre.legvander(probes, count - 1) @ np.linalg.inv(legendre.legvander(nodes, count - 1))
    misses = np.c_[[1, 0], -extrapolation, [0, 1]]
    return (1 + np.r_[probes[0], nodes, probes[1]]) / 2, np.r_[0, weights / 2, 0], misses


@cache
def _rules(dim: int) -> np.ndarray:
    """Weights (1 + 2d, n) on the product grid: the rule, and then the miss at each face."""
    _, weights, misses = _axis_rule(NODES[dim])
    factors = [[weights] * dim]
    factors += [[miss if i == axis else weights for i in range(dim)] for axis in range(dim) for miss in misses]
    return np.stack([reduce(np.multiply.outer, row).ravel() for row in factors])
