"""Examines a sine layer's modes on a rule that they were not solved on, and gives the parts of their error bars.

Approximation. A mode's residual is orthogonal to the layer, so it consists of waves that the layer lacks. If the
slowest of those has the wavenumber κ, second-order perturbation theory bounds what they would gain by

    ∫ (Lu − λρu)² / (Aκ² + (w − λρ)₊)  +  ∫_Robin, Neumann (n·A∇u + αu)² / Aκ  +  ∫_Dirichlet γu².

Integration. The values move from the first rule to the second; and to first order, what the scan shows the second to
miss of the coefficients moves them by ∫ δw u² + δA |∇u|² − λ δρ u², which is summed over the cells without signs.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import spatial
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.result.modes import signs
from ritzlib.subspace.gauss.sines.layer import SineLayer, blocks
from ritzlib.subspace.gauss.sines.layout import PAD
from ritzlib.subspace.gauss.sines.ritz import Solution, WeakForm
from ritzlib.subspace.gauss.sines.rules import Rule
from ritzlib.subspace.gauss.sines.scan import Scan
from ritzlib.subspace.locate.scaling import ScaledProblem

APPROXIMATION_MARGIN = 1.2  # the bound is sharp where the residual is made of the slowest missing waves
INTEGRATION_MARGIN = 2  # the finer of two rules errs too, if less
WALL_LAYER = 1 / (math.pi * min(PAD.values()))  # each spare point of the lattice adds π to the wavenumber there
ROUNDING = 1e-13  # of the largest energy, in sums over some 10⁴ nodes


class Findings(NamedTuple):
    """Arrays are (m,) for the modes, and points (d,)."""

    values: np.ndarray
    parts: dict[str, np.ndarray]
    residuals: np.ndarray  # ‖Lu − λρu‖, weighted by 1/ρ
    scanned: np.ndarray  # the scan's share of the integration part
    kinetic: float  # the largest ∫A|∇u|² of a mode
    roughest: np.ndarray  # where the rule misses most
    worst: np.ndarray  # where the residual costs most


class Resolution(NamedTuple):
    """How fine a layer is. Its waves fill the kinetic energies up to `reach`."""

    reach: float
    singular: np.ndarray  # (n, 2) the corners with terms of their own
    walls: Tensor  # (n, d) points that outline the domain

    def wavenumbers(self, y: Tensor) -> Tensor:
        """κ at the points y. At a distance r from such a corner the layer also resolves 1/r.

        So it does from a wall, as polynomials do, but only as far as the lattice's spare points allow.
        """
        to_corner, to_wall = (spatial.KDTree(points).query(y.numpy())[0] for points in (self.singular, self.walls))
        return torch.from_numpy(
            np.sqrt(self.reach + np.minimum(to_corner, to_wall.clip(WALL_LAYER)).clip(1e-100) ** -2)
        )


class Interior:
    """Sums over the interior nodes for m modes. They are added block by block, to keep memory small."""

    def __init__(
        self, problem: ScaledProblem, form: WeakForm, values: np.ndarray, found: Scan, wavenumbers: Tensor
    ) -> None:
        rule, count = form.rule, len(values)
        self.form, self.values, self.wavenumbers = form, torch.from_numpy(values), wavenumbers
        self.drift = (problem.diffusion_gradient(rule.x) @ form.forms.root).T * rule.weights
        self.missed = found.missed * rule.weights
        sizes = [math.prod(line.size for line in lines) for lines in rule.lines]
        self.cell_of = torch.repeat_interleave(torch.tensor(sizes))
        self.K, self.M = rule.x.new_zeros(2, count, count)
        self.gain, self.residual_squares, self.kinetic = rule.x.new_zeros(3, count)
        self.missed_by_cell = rule.x.new_zeros(len(sizes), count)
        self.missed_by_node, self.gain_by_node = rule.x.new_zeros(2, len(rule.x))
        self.u = torch.zeros(len(rule.x), count, dtype=torch.float32)  # enough to fix the signs

    def add(self, rows: slice, u: Tensor, gradient: Tensor, laplacian: Tensor) -> None:
        form = self.form
        K, M = form.inner_matrices(u, gradient, rows)
        self.K += K
        self.M += M
        self.u[rows] = u

        mass, diffusion = form.forms.mass[rows, None], form.forms.diffusion[rows, None]
        slopes = gradient.square().sum(0)
        height = form.potential[rows, None] - mass * (self.values - form.floor)
        residual = height * u - diffusion * laplacian - (self.drift[:, rows, None] * gradient).sum(0)
        gain = residual**2 / (diffusion * self.wavenumbers[rows, None] ** 2 + height.clamp_min(0))
        self.residual_squares += (residual**2 / mass).sum(0)
        self.kinetic += (diffusion * slopes).sum(0)
        self.gain += gain.sum(0)
        self.gain_by_node[rows] = gain.sum(1)

        potential, diffusion, density = self.missed[:, rows, None]
        missed = (potential - self.values * density) * u**2 + diffusion * slopes
        self.missed_by_cell.index_add_(0, self.cell_of[rows], missed)
        self.missed_by_node[rows] = missed.abs().sum(1)


@torch.no_grad()
def examine(
    problem: ScaledProblem,
    net: SineLayer,
    rule: Rule,
    solution: Solution,
    found: Scan,
    resolution: Resolution,
) -> Findings:
    """Also makes the modes orthonormal on `rule`."""
    form = WeakForm(problem, rule)
    sums = Interior(problem, form, solution.values, found, resolution.wavenumbers(rule.x))
    for rows in blocks(len(rule.x), len(net.phases)):
        sums.add(rows, *net.combined(rule.x[rows], form.forms.root, order=2))
    u, flux = form.traces(net.combined)
    gain = sums.gain + _gain_on_walls(form, u, flux, solution.penalty, resolution.wavenumbers(rule.walls.x))
    gain = (gain / sums.M.diagonal()).numpy()

    ritz, C = rayleigh_ritz(sums.K + form.wall_matrix(u, flux, solution.penalty), sums.M, cut=-math.inf)
    values = ritz.numpy() + form.floor
    net.mixing = net.mixing @ C * signs(rule.x.float(), rule.weights.float(), sums.u @ C.float())

    # A mode that is poorly approximated may belong below its neighbours.
    lowest = np.minimum.accumulate((values - APPROXIMATION_MARGIN * gain)[::-1])[::-1]
    scanned = INTEGRATION_MARGIN * sums.missed_by_cell.abs().sum(0).numpy()
    parts = {
        "approximation": values - lowest,
        "integration": INTEGRATION_MARGIN * abs(values - solution.values) + scanned,
        "window": np.zeros_like(values),
        "arithmetic": np.full_like(values, ROUNDING * (abs(values).max() + abs(form.floor))),
    }
    # A fit rings far from a jump, so the size of the miss counts twice in placing it.
    roughest = rule.x[(sums.missed_by_node * found.missed.abs().sum(0)).argmax()].numpy()
    worst = rule.x[sums.gain_by_node.argmax()].numpy()
    return Findings(
        values, parts, sums.residual_squares.sqrt().numpy(), scanned, float(sums.kinetic.max()), roughest, worst
    )


def _gain_on_walls(form: WeakForm, u: Tensor, flux: Tensor, penalty: float, wavenumbers: Tensor) -> Tensor:
    weights = form.rule.walls.weights
    mismatch = (weights - form.dirichlet)[:, None] * flux + form.robin[:, None] * u
    return (weights * form.wall_diffusion * wavenumbers).reciprocal() @ mismatch**2 + penalty * form.dirichlet @ u**2
