"""The operator H = (−div(A∇) + w)/ρ, applied to the network's functions at the walkers' points.

A is a scalar function times a constant matrix, which Δ and the dot products include. With V = w/ρ and a = A/ρ,

    Hu = Vu − a (Δu + ∇log A · ∇u).

The network gives v = u/c without the cutoff c, so the product rule moves c's derivatives into the coefficients. Every
row of values carries the root of its point's weight and of ρ, so that an integral ∫ρ u_i u_j is a dot product.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.numerics.tensors import like
from ritzlib.problem import Problem
from ritzlib.subspace.locate.scaling import highest_on_the_way
from ritzlib.subspace.locate.wells import Wells
from ritzlib.subspace.sampled.jets import Jet, Metric, Terms
from ritzlib.subspace.sampled.network import Inputs, MixtureModes, WellNetwork

STEP = 1e-5  # of a central difference in float64, in widths of the lowest well
LEAST_GAP = 0.2  # of the smallest quantum; a gap that noise has made smaller would blow up a Newton step


class Batch(NamedTuple):
    """Weighted points: the first `inside` lie in the domain, and the rest on its Neumann and Robin walls."""

    x: Tensor
    inside: int
    terms: Terms  # on v = u/c: of H inside, and of the flux n·A∇u + αu on a wall. The drift is along x
    log_weights: Tensor
    potential: Tensor  # V inside, and α on a wall
    grad_log_cutoff: Tensor  # (d, n)

    def images(self, symmetry: Symmetry) -> list["Batch"]:
        """The batch at each set of permuted points. An exchange permutes the drift, and changes no other term."""
        pairs = zip(symmetry.images(self.x), symmetry.images(self.terms.drift.T))
        return [self._replace(x=x, terms=self.terms._replace(drift=drift.T)) for x, drift in pairs]


class Applied(NamedTuple):
    """Functions U and the operator applied to them, HU, as (n, m). After `inside` rows, HU is the flux on the walls."""

    U: Tensor
    HU: Tensor
    inside: int

    @classmethod
    def projected(cls, symmetry: Symmetry, at_images: Iterable["Applied"]) -> "Applied":
        """PU and HPU = PHU, from U and HU at a batch's `images`."""
        U, HU, inside = zip(*at_images)
        return cls(symmetry.project(U), symmetry.project(HU), inside[0])

    def matrices(self) -> tuple[Tensor, Tensor]:
        """K and M. By Green's formula, K is ∫ρ uHv plus the walls' integral of u times v's flux."""
        return self.U.T @ self.HU, self.U[: self.inside].T @ self.U[: self.inside]


def _natural_sides(problem: Problem) -> np.ndarray:
    """The indices of the Neumann and Robin walls. Only a box has sides at infinity, and those do not count."""
    is_natural = ~(problem.dirichlet | problem.periodic)
    if is_natural.any() and not problem.domain.bounded:
        is_natural &= np.isfinite(np.stack(problem.domain.bounds(), 1)).ravel()
    return np.flatnonzero(is_natural)


class Operator:
    """H in the units of the lowest well, so that float32 suffices whatever the user's units are.

    Energies are measured from that well's level `zero`, in its largest quantum `unit`. So an eigenvalue λ here is
    `zero` + `unit` · λ = `unit` · (`shift` + λ) for the user. ρ and a are divided by their values at the well's centre.
    """

    def __init__(self, problem: Problem, wells: Wells, generator: torch.Generator) -> None:
        self.domain, self.wells, self.generator = problem.domain, wells, generator
        self.center, self.axes = wells.minima.centers[0], wells.minima.axes[0]
        self.zero, self.unit = float(wells.levels[0]), float(wells.quanta[0].max())
        self.shift = self.zero / self.unit
        self.least_gap = LEAST_GAP * float(wells.quanta[0].min()) / self.unit

        center = self.domain.nearest(torch.from_numpy(self.center[None]))
        self.problem, self.log_factor = problem.rescaled_for(center)
        self.log_density_at_center, log_A = map(float, self._log_coefficients(center))
        self._log_a_center = log_A - self.log_density_at_center
        self.A = problem.matrix * (math.exp(self._log_a_center) / self.unit)  # the constant matrix, in these units

        self.natural_sides = _natural_sides(problem)
        # A flux g on a wall costs an energy of about g²/√(A · gap). This takes A out, and adds a margin of two.
        self.wall_weight = (4 / np.linalg.eigvalsh(self.A)[0]) ** 0.25
        # The points of least V and of greatest ρ so far. They may lie in a well that the search has missed.
        self.lowest_points = center.repeat(2, 1).to(generator.device)
        self._lowest_values = torch.full_like(self.lowest_points[:, 0], math.inf)
        self._metrics: dict[bytes, Metric] = {}

    def metric(self, well: WellNetwork) -> Metric:
        """A in a well's coordinates; cached, since every step asks for it."""
        if (key := well.axes.tobytes()) not in self._metrics:
            self._metrics[key] = Metric(self.A, well.axes)
        return self._metrics[key]

    def log_measure(self, x: Tensor) -> Tensor:
        """log(c √ρ) at any points (n, d), with ρ relative to the well's. It is −∞ outside the domain."""
        problem = self.problem
        log_cutoff = self.domain.log_cutoff(x, problem.dirichlet)
        if len(self.natural_sides):
            log_cutoff = log_cutoff.where(self.domain.log_cutoff(x, ~problem.periodic).isfinite(), -math.inf)
        if problem.density.function is None:
            return log_cutoff
        log_density = problem.log_density(problem.wrapped(x)) - self.log_density_at_center
        log_measure = log_cutoff + log_density / 2
        return log_measure.where(log_measure.isfinite(), -math.inf)  # a formula may overflow far from the wells

    def batch(self, x: Tensor, log_weights: Tensor) -> Batch:
        """The operator's coefficients at points (n, d) in the domain, with which Σ weight · f(x) estimates ∫f."""
        x = self.problem.wrapped(x)
        parts = [self.interior(x, log_weights)]
        if len(self.natural_sides):  # every second point is enough for the walls
            parts.append(self._on_walls(x[::2], log_weights[::2] + math.log(2)))
        points, _, terms, *others = zip(*parts)
        joined = Terms(*(torch.cat(term, -1) for term in zip(*terms)))
        return Batch(torch.cat(points), len(x), joined, *(torch.cat(field, -1) for field in others))

    def interior(self, x: Tensor, log_weights: Tensor) -> Batch:
        """As `batch`, without the walls."""
        x = self.problem.wrapped(x)
        grad_log_cutoff, laplacian_over_cutoff = self.domain.cutoff_derivatives(x, self.problem.dirichlet, self.A)
        log_density, log_A = self._log_coefficients(x)
        V = (self.potential(x) * (-log_density).exp().clamp(max=1e300) - self.zero) / self.unit
        self._keep_lowest(x, torch.stack([V, -log_density]))
        a = (log_A - log_density - self._log_a_center).exp()
        grad_log_A = self._grad_log_diffusion(x)
        reaction = V - a * (laplacian_over_cutoff + (grad_log_A @ like(self.A, x) * grad_log_cutoff).sum(1))
        drift = -a * (2 * grad_log_cutoff + grad_log_A).T
        log_scale = self.domain.log_cutoff(x, self.problem.dirichlet)
        log_scale = log_scale + (log_density - self.log_density_at_center + log_weights) / 2
        return Batch(x, len(x), Terms(log_scale, reaction, drift, a), log_weights, V, grad_log_cutoff.T)

    def _keep_lowest(self, x: Tensor, values: Tensor) -> None:
        """For each row of `values` (2, n), keep the point at which it is lower than ever before."""
        self._lowest_values, indices = torch.cat([self._lowest_values[:, None], values], 1).min(1)
        self.lowest_points = torch.where(indices[:, None] > 0, x.detach()[indices - 1], self.lowest_points)

    def _on_walls(self, x: Tensor, log_weights: Tensor) -> Batch:
        """The coefficients of the flux n·A∇u + αu, at the projections of the points onto the walls."""
        x, normals, sides, log_weights = self._projected(x, log_weights)
        # The weight takes in A, which keeps the coefficients finite where the density is very small.
        _, log_A = self._log_coefficients(x)
        log_weights = log_weights + log_A - self._log_a_center - self.log_density_at_center
        alpha = like(self.problem.alpha, x)[sides]
        alpha = torch.where(alpha == 0, 0, alpha * (self._log_a_center - log_A).exp() / self.unit)
        grad_log_cutoff, _ = self.domain.cutoff_derivatives(x, self.problem.dirichlet, self.A)
        reaction = alpha + (normals @ like(self.A, x) * grad_log_cutoff).sum(1)
        log_scale = self.domain.log_cutoff(x, self.problem.dirichlet) + log_weights / 2
        return Batch(x, 0, Terms(log_scale, reaction, normals.T, 0 * alpha), log_weights, alpha, grad_log_cutoff.T)

    def _projected(self, x: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Project each point onto a random Neumann or Robin side, to estimate the boundary integral.

        Returns the projections, their normals, their sides and their log weights. For any probability density p of the
        depth below the side, ∫ f dS = ∫ f(projection) p(depth) dx, up to a Jacobian. An exponential p with the mean
        depth of the side's other points keeps the weights even. Counting the point's own depth would bias the integral.
        """
        count = len(self.natural_sides)
        choice = torch.randint(count, x.shape[:1], generator=self.generator, device=x.device)
        sides = like(self.natural_sides, x).long()[choice]
        projection = self.domain.project_onto_walls(x, sides)
        depths = projection.depths

        is_on_side = (choice[:, None] == torch.arange(count, device=x.device)).double()
        others_on_side = is_on_side.sum(0)[choice] - 1
        mean_on_side = ((depths @ is_on_side)[choice] - depths) / others_on_side
        mean = torch.where(others_on_side > 0, mean_on_side, (depths.sum() - depths) / (len(x) - 1))
        log_p = -depths / mean - (-mean * torch.expm1(-projection.lengths / mean)).log()
        log_weights = log_weights + log_p + projection.log_jacobians + math.log(count)
        return projection.points, projection.normals, sides, log_weights

    def _log_coefficients(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """log ρ and log A. Raises where they are not finite."""
        for coefficient in self.problem.given:
            if coefficient is not self.problem.potential:
                coefficient(x)  # a call checks the values
        return self.problem.log_density(x), self.problem.log_diffusion(x)

    def potential(self, x: Tensor) -> Tensor:
        """w, raised where it falls away: beyond the radius `reach`, to its maximum along the ray from the well."""
        w = self.problem.potential(x)
        if self.wells.reach == math.inf:
            return w
        by_image = map(self._highest_on_ray, self.domain.symmetry.images(x))
        return torch.maximum(w, reduce(torch.minimum, by_image))  # so that no exchange changes it

    def _highest_on_ray(self, x: Tensor) -> Tensor:
        center = like(self.center, x)
        radii = ((x - center) @ like(np.linalg.inv(self.axes), x)).norm(dim=1) / self.wells.reach
        return highest_on_the_way(self.problem.potential, x, center, radii)

    def _grad_log_diffusion(self, x: Tensor) -> Tensor:
        """(n, d), by central differences, since a coefficient is only ever called."""
        if self.problem.diffusion.function is None:
            return torch.zeros_like(x)
        steps = STEP * like(self.axes, x)[:, None]
        ahead = self.problem.log_diffusion((x + steps).flatten(0, 1)).view(-1, len(x))
        behind = self.problem.log_diffusion((x - steps).flatten(0, 1)).view(-1, len(x))
        return (ahead - behind).T / (2 * STEP) @ like(np.linalg.inv(self.axes).T, x)

    def input_jets(self, net: MixtureModes, x: Tensor) -> list[Inputs]:
        """What each well's network reads at the points."""
        gradients, laplacians = self.domain.invariant_derivatives(x, self.A)
        invariants = Jet(self.domain.invariants(x).T, gradients.permute(2, 1, 0), laplacians.T)
        return [well.input_jets(x, invariants, self.metric(well)) for well in net.wells]

    def terms_for(self, well: WellNetwork, terms: Terms) -> Terms:
        """The same terms in the frame and precision of a well's jets. The scale takes in its exponents' constants."""
        drift = self.metric(well).from_x(terms.drift)
        terms = terms._replace(log_scale=terms.log_scale + well.offsets, drift=drift)
        return Terms(*(term.to(well.first.dtype) for term in terms))

    def apply(self, net: MixtureModes, batch: Batch, inputs: list[list[Inputs]] | None = None) -> Applied:
        """The network's functions U and HU under the batch's terms. Known `input_jets`, by image, save their cost."""
        images = batch.images(net.symmetry)
        jets = inputs or (self.input_jets(net, image.x) for image in images)
        return Applied.projected(net.symmetry, (self._unprojected(net, *pair) for pair in zip(images, jets)))

    def _unprojected(self, net: MixtureModes, batch: Batch, inputs: list[Inputs]) -> Applied:
        by_well = []
        for well, well_inputs in zip(net.wells, inputs):
            J, f = well.jets(well_inputs, self.metric(well))
            by_well.append(self.terms_for(well, batch.terms).apply(J, f))
        U, HU = (reduce(torch.add, parts).T.double() for parts in zip(*by_well))
        return Applied(U, HU, batch.inside)

    def gradient_form(self, net: MixtureModes, batch: Batch) -> tuple[Tensor, Tensor]:
        """K from ∫ ∇u·A∇v + wuv and the Robin term, and M.

        Each point takes the derivative in one direction of random signs, whose square has the mean ∇u·A∇u (Hutchinson).
        """
        x = batch.x
        signs = 2.0 * torch.randint(2, x.shape, generator=self.generator, device=x.device) - 1
        direction = batch.terms.diffusion.sqrt() * (signs.to(x) @ like(np.linalg.inv(np.linalg.cholesky(self.A)), x)).T
        of_cutoff = (like(self.A, x) @ direction * batch.grad_log_cutoff).sum(0)
        derivative = Terms(batch.terms.log_scale, of_cutoff, direction, 0 * of_cutoff)
        U, DU, _ = self.apply(net, batch._replace(terms=derivative))
        K, M = Applied(U, batch.potential[:, None] * U, batch.inside).matrices()
        return K + DU.T @ DU, M
