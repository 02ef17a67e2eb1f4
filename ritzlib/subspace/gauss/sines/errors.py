"""The error bars of a sine layer's modes, from a Gauss rule that they were not solved on.

Approximation. A mode's residual is orthogonal to the layer, so it consists of waves that the layer lacks. If the
slowest of those has the wavenumber κ, second-order perturbation theory bounds how far they would lower λ by

    ∫ (Hu − λρu)² / (Aκ² + (w − λρ)₊)  +  ∫_Robin, Neumann (n·A∇u + αu)² / Aκ  +  ∫_Dirichlet γu².

Integration. The values move from the first rule to the second. And to first order, the scan's corrections to the
coefficients move them by ∫ δw u² + δA |∇u|² − λ δρ u², which is summed over the cells without signs.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import spatial
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.tensors import like
from ritzlib.result.modes import signs
from ritzlib.subspace.estimate import TRUNCATION, Estimate, lower_bounds
from ritzlib.subspace.gauss.sines.layer import SineLayer, blocks
from ritzlib.subspace.gauss.sines.layout import PADDING, Layout
from ritzlib.subspace.gauss.sines.ritz import Solution, WeakForm
from ritzlib.subspace.gauss.sines.rules import Rule
from ritzlib.subspace.gauss.sines.scan import Scan, scan_coefficients
from ritzlib.subspace.locate.scaling import ScaledProblem

APPROXIMATION_SAFETY = 1.2  # the bound is sharp where the residual is made of the slowest missing waves
INTEGRATION_SAFETY = 2  # the finer of two rules errs too, if less
WALL_LAYER = 1 / (math.pi * min(PADDING.values()))  # each point of the lattice's padding adds π to κ at a wall
ROUNDING = 1e-13  # of the largest energy, in sums over some 10⁴ nodes
STEP = 2e-4  # of the differences for ∇A: their own error, about its square, counts twice in a bar
JUMP = 10  # two one-sided differences that differ by this many times the smaller one straddle a jump


class Diagnostics(NamedTuple):
    """What the advice needs to know. Points are (d,)."""

    scan_errors: np.ndarray  # (m,) the scan's share of the integration error
    roughest: np.ndarray  # where the rule misses most
    worst: np.ndarray  # where the residual costs most
    deepest: np.ndarray  # the bottom of the deepest well
    depth_ratio: float  # how far its depth exceeds the modes' kinetic energy, over the fastest waves' kinetic energy


@torch.no_grad()
def estimate_errors(
    layout: Layout, layer: SineLayer, band: np.ndarray, rule: Rule, solution: Solution
) -> tuple[Estimate, Diagnostics]:
    """The Ritz values on `rule`, with their errors. The layer's modes are made orthonormal on that rule."""
    problem = layout.problem
    form = WeakForm(problem, rule)
    scan = scan_coefficients(problem, rule, solution.values[-1])
    band_energy = float((band**2 * problem.matrix.diagonal()).min())

    def wavenumbers(y: Tensor) -> Tensor:
        """κ. At a distance r from a singular corner the layer also resolves 1/r, and up to a limit from a wall."""
        to_corner = spatial.KDTree(layout.tiling.singular_points).query(y.numpy())[0]
        to_wall = spatial.KDTree(rule.walls.x).query(y.numpy())[0]
        r = np.minimum(to_corner, to_wall.clip(WALL_LAYER)).clip(1e-100)
        return torch.from_numpy(np.sqrt(band_energy + r**-2))

    sums = InteriorSums(problem, form, solution.values, scan, wavenumbers(rule.x))
    for rows in blocks(len(rule.x), len(layer.phases)):
        sums.add(rows, *layer.combined(rule.x[rows], form.forms.root, order=2))
    u, flux = form.traces(layer.combined)
    on_walls = _wall_errors(form, u, flux, solution.penalty, wavenumbers(rule.walls.x))
    approximation = APPROXIMATION_SAFETY * ((sums.approximation + on_walls) / sums.M.diagonal()).numpy()

    ritz, C = rayleigh_ritz(sums.K + form.wall_matrix(u, flux, solution.penalty), sums.M, cut=-math.inf)
    values = ritz.numpy() + form.offset
    layer.mixing = layer.mixing @ C * signs(rule.x.float(), rule.weights.float(), sums.u @ C.float())

    scan_errors = INTEGRATION_SAFETY * sums.corrections_by_cell.abs().sum(0).numpy()
    parts = {
        "approximation": values - lower_bounds(values, approximation),
        "integration": INTEGRATION_SAFETY * abs(values - solution.values) + scan_errors,
        TRUNCATION: np.zeros_like(values),
        "arithmetic": np.full_like(values, ROUNDING * (abs(values).max() + abs(form.offset))),
    }
    # A projection oscillates far from a jump, so the size of the correction counts twice in placing that.
    roughest = rule.x[(sums.corrections_by_node * scan.corrections.abs().sum(0)).argmax()].numpy()
    worst = rule.x[sums.approximation_by_node.argmax()].numpy()
    depth_ratio = (scan.depth - float(sums.kinetic.max())) / band_energy
    estimate = Estimate(layer, values, parts, sums.residual_squares.sqrt().numpy(), len(rule.x))
    return estimate, Diagnostics(scan_errors, roughest, worst, scan.deepest, depth_ratio)


class InteriorSums:
    """The integrals over the interior for m modes. They are added block by block, to keep memory small."""

    def __init__(
        self, problem: ScaledProblem, form: WeakForm, values: np.ndarray, scan: Scan, wavenumbers: Tensor
    ) -> None:
        rule, count = form.rule, len(values)
        self.form, self.values, self.wavenumbers = form, torch.from_numpy(values), wavenumbers
        self.diffusion_gradient = (_diffusion_gradient(problem, rule.x) @ form.forms.root).T * rule.weights
        self.corrections = scan.corrections * rule.weights
        sizes = [math.prod(line.size for line in lines) for lines in rule.lines]
        self.cell_of_node = torch.repeat_interleave(torch.tensor(sizes))
        self.K, self.M = rule.x.new_zeros(2, count, count)
        self.approximation, self.residual_squares, self.kinetic = rule.x.new_zeros(3, count)
        self.corrections_by_cell = rule.x.new_zeros(len(sizes), count)
        self.corrections_by_node, self.approximation_by_node = rule.x.new_zeros(2, len(rule.x))
        self.u = torch.zeros(len(rule.x), count, dtype=torch.float32)  # enough to fix the signs

    def add(self, rows: slice, u: Tensor, gradient: Tensor, laplacian: Tensor) -> None:
        """Add these rows of the nodes. Every coefficient here carries the node's weight."""
        form = self.form
        K, M = form.inner_matrices(u, gradient, rows)
        self.K += K
        self.M += M
        self.u[rows] = u

        mass, diffusion = form.forms.mass[rows, None], form.forms.diffusion[rows, None]
        gradient_squared = gradient.square().sum(0)
        height = form.potential[rows, None] - mass * (self.values - form.offset)
        residual = height * u - diffusion * laplacian - (self.diffusion_gradient[:, rows, None] * gradient).sum(0)
        errors = residual**2 / (diffusion * self.wavenumbers[rows, None] ** 2 + height.clamp_min(0))
        self.residual_squares += (residual**2 / mass).sum(0)
        self.kinetic += (diffusion * gradient_squared).sum(0)
        self.approximation += errors.sum(0)
        self.approximation_by_node[rows] = errors.sum(1)

        potential, diffusion, density = self.corrections[:, rows, None]
        corrections = (potential - self.values * density) * u**2 + diffusion * gradient_squared
        self.corrections_by_cell.index_add_(0, self.cell_of_node[rows], corrections)
        self.corrections_by_node[rows] = corrections.abs().sum(1)


def _wall_errors(form: WeakForm, u: Tensor, flux: Tensor, penalty: float, wavenumbers: Tensor) -> Tensor:
    """The two integrals over the walls in the bound above."""
    weights = form.rule.walls.weights
    mismatch = (weights - form.dirichlet)[:, None] * flux + form.robin[:, None] * u
    return (weights * form.wall_diffusion * wavenumbers).reciprocal() @ mismatch**2 + penalty * form.dirichlet @ u**2


def _diffusion_gradient(problem: ScaledProblem, y: Tensor) -> Tensor:
    """∇A (n, d) by central differences, since A is a black box. Beside a wall or a jump they are one-sided."""
    if problem.diffusion.function is None:
        return torch.zeros_like(y)
    steps = like(STEP * np.eye(y.shape[1]), y)[:, None]
    ahead, behind = y + steps, y - steps
    inside = [(problem.domain.nearest(end.flatten(0, 1)).view_as(end) == end).all(2, True) for end in (ahead, behind)]
    ahead, behind = torch.where(inside[0], ahead, behind), torch.where(inside[1], behind, ahead)
    here = problem.diffusion(y)
    rises = [problem.diffusion(end.flatten(0, 1)).view(-1, len(y)) - here for end in (ahead, behind)]
    forward, backward = ((rise / (end - y).sum(2)).T for rise, end in zip(rises, (ahead, behind)))
    smaller = torch.where(forward.abs() < backward.abs(), forward, backward)
    return torch.where((forward - backward).abs() > JUMP * smaller.abs(), smaller, (forward + backward) / 2)
