"""Integrals and samples in up to three dimensions, by an adaptive Gauss rule on the cells that the modes offer.

Each cell has a product Gauss rule, and *probes*: further points just inside its faces. Its error along an axis is the
difference between the integrand at the probes and the polynomial through the nodes. That is far too much for a smooth
integrand and about right for a jump, even one between the last node and the face, which no two Gauss rules can see.
"""

from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre

from ritzlib.problem.coefficient import Coefficient
from ritzlib.result.cells import Cells
from ritzlib.result.density import TINY, Density, Integrals, Moments, NoMassError, Rule, values_at
from ritzlib.result.doubts import Doubt
from ritzlib.result.modes import POINTS_AT_ONCE

# By dimension. These sizes keep an integral to a few seconds.
NODES = {1: 16, 2: 16, 3: 12}  # on each axis of a cell
FIRST_CELLS = {1: 256, 2: 64, 3: 8}  # at least; they decide how narrow a feature of f is seen
MOST_CELLS = {1: 4096, 2: 2048, 3: 256}  # that refinement may add
ON_GRIDS_GAIN = 4  # times as many, where the cells have `on_grids`

PROBE_DEPTH = 1e-9  # its distance from the face, relative to the cell
THINNEST = 2.0**-40  # a cell's least width; chart coordinates are of order one, and the nodes must stay distinct
MARKED = 1 / 8  # a round halves the cells whose error is above this share of the largest
PROPOSAL_TOL = 1e-3  # for cells that only propose random points
RULE_TOL = 1e-5  # of the mass, for a rule that serves other integrands
UNIFORM_SHARE = 1 / 8  # of the proposals in a cell, since a node may lie on a zero of the modes
MOST_STEPS, UNMOVED = 32, 2e-3  # Metropolis chains stop once only this share is still at its first proposal
LOOSEST = 0.1  # a relative error of ∫ρu² or of ∫ρ|f|u² above which an integral is doubted
LARGEST_LOG_NORM = 300  # beyond this the modes were normalised for a shifted energy, and their norm tells nothing
ZERO = Coefficient("f", 0.0)  # to adapt the cells to the density alone


class CellSums(NamedTuple):
    """What the rule finds in each of c cells. Integrals are divided by exp(log_scale), so that none underflows."""

    log_scale: np.ndarray  # (c,)
    mass: np.ndarray  # (c, k, k), ∫ρ u_i u_j
    f: np.ndarray  # (c, k, k), ∫ρ u_i f u_j
    squares: np.ndarray  # (c, k), ∫ρ f² u_j²
    mean: np.ndarray  # (c,), of f under the density p
    absolute: np.ndarray  # (c,), ∫p|f|
    mass_error: np.ndarray  # (c, d), the largest in `mass` along each axis
    f_error: np.ndarray  # (c, d), the same for f − mean
    node_masses: np.ndarray  # (c, n), each node's term of ∫p


@dataclass
class Cubature:
    """The `cells`, with their `sums`."""

    cells: Cells
    sums: CellSums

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
        """What each cell's sums must be multiplied by (c,), for modes with ∫ρu² = 1."""
        return _ratio(self.sums.log_scale, self.log_norm)

    @property
    def doubts(self) -> list[Doubt]:
        if self.missing_mass <= LOOSEST:
            return []
        message = (
            f"∫ρu² came out as {np.exp(self.log_norm):.3g}, not 1: a part of the modes was missed, or ρ is another"
        )
        return [Doubt("not normalised", message)]

    def moments(self) -> Moments:
        factors = self.factors
        return Moments(*(np.tensordot(factors, part, 1) for part in (self.sums.mass, self.sums.f, self.sums.squares)))

    def errors(self) -> tuple[np.ndarray, float]:
        """Each cell's error (c, d) along each axis, relative to the standard deviation of f; and that deviation.

        An error in a cell's mass counts as much as f there differs from its mean, so a constant in f adds nothing.
        """
        moments, sums = self.moments(), self.sums
        mean, square = moments.f.diagonal().mean(), moments.squares.mean()
        deviation = np.sqrt(max(square - mean**2, 1e-14 * square, TINY))  # the difference is known only to rounding
        sensitivities = 1 + abs(sums.mean - mean) / deviation
        errors = sums.f_error / deviation + sensitivities[:, None] * sums.mass_error
        return self.factors[:, None] * errors, deviation

    def propose(self, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points (n, d) from a piecewise constant approximation g of the density, and log g (n,) there.

        `uniform` (n, 1 + d) chooses a node by its mass, and a point in the box that the node's weight stands for.
        """
        dim = uniform.shape[1] - 1
        volumes, lengths = _cell_rules(dim)[0], _axis_rule(dim).weights
        masses = self.factors[:, None] * self.sums.node_masses
        shares = (masses + UNIFORM_SHARE * masses.sum(1, keepdims=True) * volumes).ravel()
        cumulative = shares.cumsum()
        chosen = np.searchsorted(cumulative, uniform[:, 0] * cumulative[-1], side="right").clip(max=len(shares) - 1)
        cell, node = np.divmod(chosen, len(volumes))
        index = np.stack(np.unravel_index(node, [len(lengths)] * dim), 1)
        within_cell = lengths.cumsum()[index] - uniform[:, 1:] * lengths[index]
        x, jacobian = self.cells[cell].points(within_cell[:, None])
        return x, np.log(shares[chosen] / cumulative[-1] / (volumes[node] * jacobian))


def integrate(density: Density, f: Coefficient, tol: float) -> Integrals:
    """The integrals of f, to within `tol` of its standard deviation if `MOST_CELLS` allows."""
    cubature = _adapted(density, f, tol)
    errors, deviation = cubature.errors()
    error, doubts = errors.sum() * deviation, cubature.doubts
    mean_absolute = cubature.factors @ cubature.sums.absolute / len(density.columns)
    if 0 < LOOSEST * mean_absolute < error:
        doubts.append(
            Doubt("too rough", f"the integral did not settle: {f.name} is too rough, or too singular to have one")
        )
    return Integrals(cubature.moments(), error, doubts)


def sample(density: Density, n: int, seed: int) -> tuple[np.ndarray, list[Doubt]]:
    """n independent points from the density: the ends of n Metropolis chains whose proposals come from the cells."""
    cubature, rng = _adapted(density, ZERO, PROPOSAL_TOL), np.random.default_rng(seed)
    x = np.zeros((n, density.dim))
    log_ratio = np.full(n, -np.inf)  # of p/g at x
    moves = np.zeros(n)
    for _ in range(MOST_STEPS):
        proposed, log_g = cubature.propose(rng.random((n, 1 + density.dim)))
        log_ratio_there = density.at(proposed)[0] - log_g
        accepted = log_ratio_there + rng.exponential(size=n) > log_ratio
        x[accepted], log_ratio[accepted] = proposed[accepted], log_ratio_there[accepted]
        moves += accepted
        if moves.all() and np.mean(moves == 1) < UNMOVED:
            break
    if not moves.all():
        raise NoMassError
    return x, cubature.doubts


def random_rule(density: Density, n: int) -> Rule:
    """n quasi-random points that nearly follow the density. Some may lie outside the domain."""
    cubature = _adapted(density, ZERO, PROPOSAL_TOL)
    sobol = torch.quasirandom.SobolEngine(1 + density.dim, scramble=True, seed=0)
    x, log_g = cubature.propose(sobol.draw(n, dtype=torch.float64).numpy())
    return Rule(x, -log_g - np.log(n), cubature.doubts)


def gauss_rule(density: Density, n: int) -> Rule:
    """The Gauss nodes in the domain, of cells that resolve the density and have at least n nodes in all."""
    cubature, weights = _adapted(density, ZERO, RULE_TOL), _cell_rules(density.dim)[0]
    is_node = weights > 0
    cells = cubature.cells.at_least(n / is_node.sum())
    x, jacobian = cells.points(_cell_grid(density.dim)[is_node])
    weights = jacobian * np.tile(weights[is_node], len(cells))
    inside = density.modes.domain.contains(x)
    return Rule(x[inside], np.log(weights[inside]), cubature.doubts)


def _adapted(density: Density, f: Coefficient, tol: float) -> Cubature:
    """Halve the worst cells until the error is below `tol`, and then the widest ones while mass is missing."""
    cells = density.modes.cells().at_least(FIRST_CELLS[density.dim])
    cubature = Cubature(cells, _sums(density, f, cells))
    budget = MOST_CELLS[density.dim] * (ON_GRIDS_GAIN if cells.on_grids else 1)
    while budget > 0:
        scores = cubature.errors()[0] * (cubature.cells.widths > THINNEST)
        if scores.sum() <= tol:
            if cubature.missing_mass <= min(100 * tol, LOOSEST):  # the solver's own norm is not exact either
                break
            scores = cubature.cells.widths**4  # 2⁴ > 1/MARKED, so only the widest are marked
        worst = scores.max(1)
        count = min((worst > MARKED * worst.max()).sum(), budget // 2)
        marked = np.argsort(-worst, kind="stable")[:count]
        cubature = _refined(cubature, density, f, marked, scores[marked].argmax(1))
        budget -= 2 * count
    if cubature.log_norm == -np.inf:
        raise NoMassError
    return cubature


def _refined(old: Cubature, density: Density, f: Coefficient, marked: np.ndarray, axes: np.ndarray) -> Cubature:
    halves = old.cells[marked].halved(axes)
    kept = np.delete(np.arange(len(old.cells)), marked)
    sums = (np.concatenate([before[kept], new]) for before, new in zip(old.sums, _sums(density, f, halves)))
    return Cubature(old.cells[kept] + halves, CellSums(*sums))


def _sums(density: Density, f: Coefficient, cells: Cells) -> CellSums:
    step = 1 + POINTS_AT_ONCE // len(_cell_grid(density.dim))
    blocks = [_block_sums(density, f, cells[start : start + step]) for start in range(0, len(cells), step)]
    return CellSums(*map(np.concatenate, zip(*blocks)))


def _block_sums(density: Density, f: Coefficient, cells: Cells) -> CellSums:
    rules = _cell_rules(density.dim)
    x, log_p, v = _density_in(cells, density)
    log_scale = log_p.max(1)
    p = _ratio(log_p, log_scale[:, None])
    is_node = np.tile(rules[0] > 0, len(cells))
    values = values_at(f, x, needed=p.ravel() > 0, checked=is_node).reshape(p.shape)

    node_masses = rules[0] * p
    mean = (node_masses * values).sum(1) / (node_masses.sum(1) + TINY)
    mass, mass_error = _matrices(v, p, rules)
    centred, f_error = _matrices(v, p * (values - mean[:, None]), rules)
    matrix = centred + mean[:, None, None] * mass
    squares = ((node_masses * values**2)[:, None] @ v**2)[:, 0]
    absolute = (node_masses * abs(values)).sum(1)
    return CellSums(log_scale, mass, matrix, squares, mean, absolute, mass_error, f_error, node_masses)


def _density_in(cells: Cells, density: Density) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes and probes (c · n, d); log(p · Jacobian) (c, n) there; and the vectors v (c, n, k) of `Density.at`."""
    x, jacobian = cells.points(_cell_grid(density.dim))
    u = None
    if cells.on_grids:
        lines = cells.lower[..., None] + cells.widths[..., None] * _axis_rule(density.dim).points
        u = cells.on_grids(lines, density.count).reshape(len(x), -1)
    log_p, v = density.at(x, u)
    with np.errstate(divide="ignore"):
        log_p = (log_p + np.log(jacobian)).reshape(len(cells), -1)
    return x, log_p, v.reshape(*log_p.shape, -1)


def _matrices(v: np.ndarray, g: np.ndarray, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """∫ g v_i v_j (c, k, k), and its largest error (c, d) along each axis, as the mean over the two faces."""
    rows = np.ascontiguousarray((v * g[..., None]).swapaxes(1, 2))
    integral, *differences = ((rows * rule) @ v for rule in rules)
    by_face = np.stack([abs(difference).max((1, 2)) for difference in differences], 1)
    return integral, by_face.reshape(len(v), -1, 2).mean(2)


def _ratio(log_part: np.ndarray, log_whole: np.ndarray | float) -> np.ndarray:
    """part/whole from their logarithms, with 0/0 = 0."""
    return np.exp(log_part - np.where(np.isneginf(log_whole), 0, log_whole))


class AxisRule(NamedTuple):
    points: np.ndarray  # in [0, 1]: a probe, the Gauss nodes, and a probe
    weights: np.ndarray  # zero at the probes
    differences: np.ndarray  # two rows of weights: a probe's value minus that of the polynomial through the nodes


@cache
def _axis_rule(dim: int) -> AxisRule:
    nodes, weights = legendre.leggauss(NODES[dim])
    probes, degree = np.array([-1, 1]) * (1 - 2 * PROBE_DEPTH), len(nodes) - 1
    extrapolation = legendre.legvander(probes, degree) @ np.linalg.inv(legendre.legvander(nodes, degree))
    points = (1 + np.r_[probes[0], nodes, probes[1]]) / 2
    return AxisRule(points, np.r_[0, weights / 2, 0], np.c_[[1, 0], -extrapolation, [0, 1]])


@cache
def _cell_grid(dim: int) -> np.ndarray:
    """The product (n, d) of the axes' points, in the unit cube."""
    return np.stack(np.meshgrid(*[_axis_rule(dim).points] * dim, indexing="ij"), -1).reshape(-1, dim)


@cache
def _cell_rules(dim: int) -> np.ndarray:
    """Weights (1 + 2d, n) on that grid: the Gauss rule, and then the integral of the difference on each face."""
    _, weights, differences = _axis_rule(dim)
    factors = [[weights] * dim]
    for axis in range(dim):
        factors += [[difference if i == axis else weights for i in range(dim)] for difference in differences]
    return np.stack([reduce(np.multiply.outer, row).ravel() for row in factors])
