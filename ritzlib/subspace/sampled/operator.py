"""The operator H = (−div(A∇) + w)/ρ, applied to the network's functions at the walkers' points.

With V = w/ρ and a = A/ρ, it is Hu = Vu − a (Δu + ∇log A · ∇u), where Δ includes A's constant matrix. Energies are
measured from the lowest well's level, in units of its largest quantum.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.problem import Problem
from ritzlib.subspace.locate.scaling import highest_on_the_way
from ritzlib.subspace.locate.wells import Wells
from ritzlib.subspace.sampled.jets import Action, Jet, Metric
from ritzlib.subspace.sampled.network import Inputs, MixtureModes, WellNetwork

STEP = 1e-5  # of a central difference, in widths of the lowest well


class Batch(NamedTuple):
    """Weighted points x: first `inside` in the domain, and then those on its Neumann and Robin walls.

    On u/c, the `action` is H inside and n·A∇ + α on a wall; its scale is c times the root of the weight. Its drift is
    along x. `potential` is V, or α, and `grad_log_cutoff` is (d, n).
    """

    x: Tensor
    inside: int
    action: Action
    log_weights: Tensor
    potential: Tensor
    grad_log_cutoff: Tensor


class Applied(NamedTuple):
    """Functions U and their images HU, as (n, m). The first `inside` rows give M = UᵀU, and all rows K = UᵀHU."""

    U: Tensor
    HU: Tensor
    inside: int

    def matrices(self) -> tuple[Tensor, Tensor]:
        """K and M."""
        return self.U.T @ self.HU, self.U[: self.inside].T @ self.U[: self.inside]


def _open_sides(problem: Problem) -> np.ndarray:
    """The indices of the Neumann and Robin walls. Only a box has sides at infinity, and those do not count."""
    domain, reflecting = problem.domain, ~(problem.dirichlet | problem.periodic)
    if reflecting.any() and not domain.bounded:
        reflecting &= np.isfinite(np.stack(domain.bounds(), 1)).ravel()
    return np.flatnonzero(reflecting)


class Operator:
    """A problem in the units of its lowest well: an eigenvalue λ here is `zero` + `unit` · λ there."""

    def __init__(self, problem: Problem, wells: Wells, generator: torch.Generator) -> None:
        self.domain, self.wells, self.generator = problem.domain, wells, generator
        self.center, self.axes = wells.minima.centers[0], wells.minima.widths[0][:, None] * wells.minima.frame
        self.zero, self.unit = float(wells.levels[0]), float(wells.quanta[0].max())
        center = self.domain.nearest(torch.from_numpy(self.center[None]))
        self.problem, self.log_factor = problem.rescaled_for(center)
        self.log_density_there, log_A = (float(logs) for logs in self._logs(center))
        self.log_a_there = log_A - self.log_density_there
        self.A = problem.matrix * (math.exp(self.log_a_there) / self.unit)
        self.open = _open_sides(problem)
        self.least_gap = 0.2 * float(wells.quanta[0].min()) / self.unit  # so that noise cannot blow up a Newton step
        self.wall_weight = (4 / np.linalg.eigvalsh(self.A)[0]) ** 0.25  # with it, a flux costs the energy of a residual
        self.lowest_met = center.repeat(2, 1).to(generator.device)  # of all points, those of least V and −log ρ
        self._lowest_values = torch.full_like(self.lowest_met[:, 0], math.inf)
        self._metrics: dict[bytes, Metric] = {}

    def metric(self, well: WellNetwork) -> Metric:
        if (key := well.axes.tobytes()) not in self._metrics:
            self._metrics[key] = Metric(self.A, well.axes)
        return self._metrics[key]

    def log_measure(self, x: Tensor) -> Tensor:
        """log(c √ρ) at any points (n, d), with ρ relative to the well's. It is −∞ outside the domain."""
        problem = self.problem
        log_cutoff = self.domain.log_cutoff(x, problem.dirichlet)
        if len(self.open):
            log_cutoff = log_cutoff.where(self.domain.log_cutoff(x, ~problem.periodic).isfinite(), -math.inf)
        if problem.density.function is None:
            return log_cutoff
        log_density = problem.log_density(problem.wrapped(x)) - self.log_density_there
        log_measure = log_cutoff + log_density / 2
        return log_measure.where(log_measure.isfinite(), -math.inf)  # a formula may overflow far from the wells

    def batch(self, x: Tensor, log_weights: Tensor) -> Batch:
        """For points (n, d) in the domain, with which Σ weight · f(x) estimates ∫f."""
        x = self.problem.wrapped(x)
        parts = [self.interior(x, log_weights)]
        if len(self.open):
            parts.append(self._on_walls(x[::2], log_weights[::2] + math.log(2)))
        points, _, actions, *others = zip(*parts)
        action = Action(*(torch.cat(terms, -1) for terms in zip(*actions)))
        return Batch(torch.cat(points), len(x), action, *(torch.cat(terms, -1) for terms in others))

    def interior(self, x: Tensor, log_weights: Tensor) -> Batch:
        """As `batch`, without the walls."""
        x = self.problem.wrapped(x)
        grad_log_cutoff, laplacian_over_cutoff = self.domain.cutoff_derivatives(x, self.problem.dirichlet, self.A)
        log_density, log_A = self._logs(x)
        V = (self.potential(x) * (-log_density).exp().clamp(max=1e300) - self.zero) / self.unit
        self._note_lowest(x, torch.stack([V, -log_density]))
        a = (log_A - log_density - self.log_a_there).exp()
        grad_log_A = self._grad_log_diffusion(x)
        on_value = V - a * (laplacian_over_cutoff + (grad_log_A @ like(self.A, x) * grad_log_cutoff).sum(1))
        drift = -a * (2 * grad_log_cutoff + grad_log_A).T
        log_scale = self.domain.log_cutoff(x, self.problem.dirichlet)
        log_scale = log_scale + (log_density - self.log_density_there + log_weights) / 2
        return Batch(x, len(x), Action(log_scale, on_value, drift, a), log_weights, V, grad_log_cutoff.T)

    def _note_lowest(self, x: Tensor, values: Tensor) -> None:
        """For each row of `values` (2, n), keep the point at which it is lower than ever before."""
        self._lowest_values, indices = torch.cat([self._lowest_values[:, None], values], 1).min(1)
        self.lowest_met = torch.where(indices[:, None] > 0, x.detach()[indices - 1], self.lowest_met)

    def _on_walls(self, x: Tensor, log_weights: Tensor) -> Batch:
        """The feet of the points on a side each. Any density κ of the depth turns ∫ f dS into ∫ f(foot) κ(depth) dx.

        An exponential κ with the other points' mean depth keeps the weights even. Its own would bias the integral.
        """
        choice = torch.randint(len(self.open), x.shape[:1], generator=self.generator, device=x.device)
        sides = like(self.open, x).long()[choice]
        feet = self.domain.onto_walls(x, sides)
        together = (choice[:, None] == torch.arange(len(self.open), device=x.device)).double()
        others = together.sum(0)[choice] - 1
        on_this_side = ((feet.depths @ together)[choice] - feet.depths) / others
        mean = torch.where(others > 0, on_this_side, (feet.depths.sum() - feet.depths) / (len(x) - 1))
        log_kappa = -feet.depths / mean - (-mean * torch.expm1(-feet.lengths / mean)).log()
        log_weights = log_weights + log_kappa + feet.log_jacobians + math.log(len(self.open))

        # The weight takes in A, which keeps the action finite where the density is very small.
        x, log_A = feet.points, self._logs(feet.points)[1]
        log_weights = log_weights + log_A - self.log_a_there - self.log_density_there
        alpha = like(self.problem.alpha, x)[sides]
        alpha = torch.where(alpha == 0, 0, alpha * (self.log_a_there - log_A).exp() / self.unit)
        grad_log_cutoff, _ = self.domain.cutoff_derivatives(x, self.problem.dirichlet, self.A)
        on_value = alpha + (feet.normals @ like(self.A, x) * grad_log_cutoff).sum(1)
        log_scale = self.domain.log_cutoff(x, self.problem.dirichlet) + log_weights / 2
        return Batch(
            x, 0, Action(log_scale, on_value, feet.normals.T, 0 * alpha), log_weights, alpha, grad_log_cutoff.T
        )

    def _logs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """log ρ and log A. Raises where they are not finite."""
        for coefficient in self.problem.given:
            if coefficient is not self.problem.potential:
                coefficient(x)
        return self.problem.log_density(x), self.problem.log_diffusion(x)

    def potential(self, x: Tensor) -> Tensor:
        """w. Beyond the well's reach it may not fall below the highest value on the way out."""
        w = self.problem.potential(x)
        if self.wells.reach == math.inf:
            return w
        center = like(self.center, x)
        radii = ((x - center) @ like(np.linalg.inv(self.axes), x)).norm(dim=1) / self.wells.reach
        return torch.maximum(w, highest_on_the_way(self.problem.potential, x, center, radii))

    def _grad_log_diffusion(self, x: Tensor) -> Tensor:
        """(n, d), by central differences, since a coefficient is only ever called."""
        if self.problem.diffusion.function is None:
            return torch.zeros_like(x)
        steps = STEP * like(self.axes, x)[:, None]
        ahead, behind = (
            self.problem.log_diffusion((x + way).flatten(0, 1)).view(-1, len(x)) for way in (steps, -steps)
        )
        return (ahead - behind).T / (2 * STEP) @ like(np.linalg.inv(self.axes).T, x)

    def input_jets(self, net: MixtureModes, x: Tensor) -> list[Inputs]:
        """What each well's network reads at the points."""
        gradients, laplacians = self.domain.invariant_derivatives(x, self.A)
        invariants = Jet(self.domain.invariants(x).T, gradients.permute(2, 1, 0), laplacians.T)
        return [well.input_jets(x, invariants, self.metric(well)) for well in net.wells]

    def localised(self, action: Action, well: WellNetwork) -> Action:
        """The action on a well's jets, in their frame and precision."""
        drift = self.metric(well).from_x(action.drift)
        terms = action.log_scale + well.offsets, action.on_value, drift, action.on_laplacian
        return Action(*(term.to(well.first.dtype) for term in terms))

    def act(self, net: MixtureModes, inputs: list[Inputs], action: Action) -> tuple[Tensor, Tensor]:
        """The network's scaled functions and their images under any action, each (n, count)."""
        terms = [
            self.localised(action, well).on(*well.jets(some, self.metric(well)))
            for well, some in zip(net.wells, inputs)
        ]
        values, images = (reduce(torch.add, parts).T.double() for parts in zip(*terms))
        return values, images

    def apply(self, net: MixtureModes, batch: Batch) -> Applied:
        return Applied(*self.act(net, self.input_jets(net, batch.x), batch.action), batch.inside)

    def usual_matrices(self, net: MixtureModes, batch: Batch) -> tuple[Tensor, Tensor]:
        """K from ∫ ∇u·A∇v + wuv and the Robin term, and M. Each point takes the gradient in one random direction."""
        x, action = batch.x, batch.action
        signs = 2.0 * torch.randint(2, x.shape, generator=self.generator, device=x.device) - 1
        direction = action.on_laplacian.sqrt() * (signs.to(x) @ like(np.linalg.inv(np.linalg.cholesky(self.A)), x)).T
        on_value = (like(self.A, x) @ direction * batch.grad_log_cutoff).sum(0)
        U, F = self.act(net, self.input_jets(net, x), Action(action.log_scale, on_value, direction, 0 * on_value))
        K, M = Applied(U, batch.potential[:, None] * U, batch.inside).matrices()
        return K + F.T @ F, M
