"""Fit an envelope to the ground state of each well, without hidden units. All later steps start from these.

An exponent J is then a sum of features, so it starts as the well's Gaussian and is improved by linear least squares.
The fit ignores exchange symmetry, since the projection of an envelope alone may be zero.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy import linalg, optimize
from torch import Tensor

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.numerics.tensors import like
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.locate.landscape import HUGE, Gaussians
from ritzlib.subspace.locate.particle_axes import with_particle_axes
from ritzlib.subspace.sampled.basis import unique_rows, wide_basis
from ritzlib.subspace.sampled.cloud import Cloud, log_weights_of
from ritzlib.subspace.sampled.features import FEATURES
from ritzlib.subspace.sampled.network import MixtureModes, WellNetwork
from ritzlib.subspace.sampled.operator import Batch, Operator

SAMPLES = 4096  # points from each well's Gaussian
NEWTON_STEPS = 8  # at most
CONVERGED_STEP, LONGEST_STEP = 1e-3, 0.5  # root mean squares of a change in J; the linearisation needs it below one
DAMPING = 0.03  # see `_least_squares`
WAYPOINTS = 17  # from one well to another
LARGEST_RISE = 1.0  # of an envelope's logarithm on that way; with more, its own well gets too few of the walkers
CONFINEMENT = 1.5  # times the decay that would just cancel such a rise
LOOSE = 0.35  # scales one particle's decay rate in a further envelope; hydrogen's third shell has 1/3
PULLED, TRAPPED = 100, 20  # see `_binding`; a harmonic trap gives about a thousand quanta, and an atom one or two
MOST_INPUTS = 1500  # of all of a well's envelopes together; the start's cost goes with the square
LEAST_LOOSE = 3  # particles that get an envelope, however many inputs that makes


@torch.no_grad()
def ground_states(
    operator: Operator, walkers: int, power: float, batches: int, own_exponents: bool, rotate: bool
) -> Cloud:
    """A network whose functions are its envelopes, and walkers that follow them. Each Newton step takes `batches`."""
    cloud = Cloud(operator, _gaussian_network(operator, rotate), _first_walkers(operator, walkers), power)
    confined = _confine(cloud)
    for _ in range(NEWTON_STEPS):
        _normalise(cloud)
        change = _newton_step(cloud, batches, confined)
        confined |= _confine(cloud)
        if change < CONVERGED_STEP:
            break
    if own_exponents:
        cloud = _with_loose_envelopes(cloud)
    cloud.net.symmetry = operator.domain.symmetry.without_signs()  # the walkers must cover each permuted envelope
    cloud.walkers.mixture = replace(cloud.walkers.mixture, orders=cloud.net.symmetry.orders)
    for _ in range(cloud.net.config["envelopes"]):  # the walkers need several passes to spread over new envelopes
        _normalise(cloud)
    return cloud


def new_network(operator: Operator, **config: Any) -> MixtureModes:
    """One with random hidden layers and zero output weights, on the run's device."""
    return MixtureModes(operator.domain, operator.generator, **config).to(operator.generator.device)


def _samples(operator: Operator, g: Gaussians) -> Tensor:
    """Points from one Gaussian, without those outside the domain."""
    z = np.random.default_rng(0).normal(size=(SAMPLES, g.widths.shape[1]))
    x = torch.tensor(g.points(z)[0], device=operator.generator.device)
    return x[operator.log_measure(x).isfinite()]


def _first_walkers(operator: Operator, count: int) -> Walkers:
    """About equally many from each well's Gaussian. Their proposal has a component for each envelope."""
    wells, device = operator.wells, operator.generator.device
    x = torch.cat([_samples(operator, wells.minima[[i]]) for i in range(len(wells.minima))])
    x = x[torch.randint(len(x), (count,), generator=operator.generator, device=device)]
    g = wells.envelopes
    roots = np.linalg.cholesky(g.axes.mT @ g.axes)
    arrays = g.centers, roots, operator.problem.periods, np.stack(operator.domain.bounds())
    return Walkers(x, Mixture.around(*(torch.tensor(array, device=device) for array in arrays)), operator.generator)


def _gaussian_network(operator: Operator, rotate: bool) -> MixtureModes:
    """In each well, fit J = constant + Σ b_i s_i − p_i s_i²/2 so that c √ρ exp(J) is nearest to the Gaussian state."""
    problem, envelopes = operator.problem, operator.wells.envelopes
    gaussians = [envelopes[[i]] for i in range(len(envelopes))]
    if len(problem.domain.particle_masks):  # at a cusp, a Hessian is noise
        gaussians = [with_particle_axes(problem, g, rotate and not problem.domain.has_centers) for g in gaussians]
    samples = [_samples(operator, g) for g in gaussians]
    places = [_well_config(operator, g, x) for g, x in zip(gaussians, samples)]
    walls = dict(dirichlet=problem.dirichlet.tolist(), periods=problem.periods.tolist())
    net = new_network(operator, wells=places, width=1, envelopes=1, count=len(places), **walls)
    net.symmetry = Symmetry(operator.domain.dim)
    for i, (well, x) in enumerate(zip(net.wells, samples)):
        linear, quadratic = well.features.values(well.coordinates(x))[:2].double()
        J = -quadratic.sum(0) / 2 - operator.log_measure(x)
        columns = torch.cat([linear, quadratic, torch.ones_like(J[None])]).T
        weights = torch.linalg.lstsq(columns, J[:, None]).solution[:, 0]
        well.add_to_exponent(0, weights[:-1])
        well.offsets.fill_(weights[-1])
        well.factors[i, -1] = 1  # function i is this envelope times the constant product
    return net


def _well_config(operator: Operator, g: Gaussians, x: Tensor) -> dict[str, Any]:
    """The settings of a `WellNetwork` for one Gaussian, from which the points x come. `features.py` explains them."""
    axes, periods = g.axes[0], operator.problem.periods
    half_widths = operator.domain.half_widths.clip(max=HUGE) @ abs(np.linalg.inv(axes))
    invariants = operator.domain.invariants(x).cpu().numpy()
    config = {
        "center": g.centers[0],
        "axes": axes,
        "quanta": np.zeros((1, len(axes)), int),  # the products' degrees: the constant alone
        "curvature": 2 * math.pi * g.widths[0] / np.where(periods > 0, periods, np.inf),
        "fullness": (1 / half_widths**2).clip(max=1 / 3) * (periods == 0),  # the relative variance of features.py
        "means": invariants.mean(0),
        "deviations": invariants.std(0),
    }
    bounded_units = {"bounded_units": True} if operator.domain.has_centers else {}
    return {name: array.tolist() for name, array in config.items()} | bounded_units


def _confine(cloud: Cloud) -> np.ndarray:
    """Keep each envelope in its own well: add −Σ p_i s_i²/2 to J if the envelope rises on the way to another well.

    Where ρ alone forms a well, a constant J fits best, but would put all the mass where ρ is largest. To cancel a rise
    r at s takes Σ p_i s_i² = 2r, and we take each p_i in proportion to s_i². Returns a mask (wells, d) of the axes
    whose p_i is over a tenth of the largest.
    """
    centers = like(np.array([well.center for well in cloud.net.wells]), cloud.walkers.x)
    fractions = like(np.linspace(0, 1, WAYPOINTS), centers)[:, None, None]
    confined = np.zeros(centers.shape, bool)
    for i, well in enumerate(cloud.net.wells):
        x = centers[i].lerp(centers, fractions).flatten(0, 1)
        logs = _log_envelope(cloud.operator, well, x)
        rises = logs - logs[0]
        squares = well.coordinates(x).square()
        needed = torch.where((rises > LARGEST_RISE) & rises.isfinite(), 2 * rises / squares.sum(0), 0)
        if needed.any():
            shares = squares[:, needed.argmax()] / squares[:, needed.argmax()].sum()
            p = CONFINEMENT * needed.max() * shares / shares.square().sum()
            well.add_to_exponent(0, torch.cat([0 * p, -p]).float())
            confined[i] = (shares > shares.max() / 10).cpu().numpy()
    return confined


def _log_envelope(operator: Operator, well: WellNetwork, x: Tensor) -> Tensor:
    """log(c √ρ exp J) at points (n, d), up to a constant, while the hidden units are not read."""
    inputs = well.inputs(x, operator.domain.invariants(x))
    features = torch.cat([inputs.axes.flatten(0, 1), inputs.invariants])
    return well.exponent_weights()[0, : len(features)] @ features + operator.log_measure(x)


def _normalise(cloud: Cloud) -> None:
    """Give each envelope about unit mass, and so its share of the walkers."""
    net = cloud.net
    cloud.burn_in(3)
    x = cloud.walkers.x
    log_scale = cloud.operator.log_measure(x) + log_weights_of(cloud.log_density(x)) / 2
    log_masses = net.functions(x, log_scale).square().sum(0).clamp_min(1e-20).log()
    for well, own_log_masses in zip(net.wells, log_masses.view(len(net.wells), -1, 1)):
        well.offsets -= own_log_masses / 2
    cloud.burn_in(2)


def _newton_step(cloud: Cloud, batches: int, confined: np.ndarray) -> float:
    """Make each envelope's local energy Hu/u more nearly constant. Returns the size of the largest change.

    On the `confined` axes (wells, d) the weight of s² may not rise, so the sine and cosine features compensate.
    """
    points = cloud.batches()
    grams = reduce(torch.add, (_gram_matrices(cloud, next(points)) for _ in range(batches))).cpu().numpy()
    largest = 0.0
    for well, (G, M), axes in zip(cloud.net.wells, grams, confined):
        mass = M[-1, -1]
        if not (np.isfinite(G).all() and mass > 0):  # as in a well without walkers
            continue
        upper_bounds = well.room_in_exponent().cpu().numpy()
        upper_bounds[well.dim + np.flatnonzero(axes)] = 0
        weights = _least_squares(G / mass, upper_bounds)
        constant = -M[-1, :-2] @ weights / mass  # keeps the mass
        change = np.r_[weights, constant, 0]
        size = math.sqrt(abs(change @ M @ change) / mass)
        change *= LONGEST_STEP / max(size, LONGEST_STEP)
        well.add_to_exponent(0, torch.from_numpy(change[:-2]).to(well.exponents))
        well.offsets += change[-2]
        largest = max(largest, size)
    return largest


def _gram_matrices(cloud: Cloud, batch: Batch) -> Tensor:
    """For each well, on its own walkers, two Gram matrices G and M: (wells, 2, features + 2, features + 2).

    If J changes by a feature φ, then Hu/u changes by (H(uφ) − φHu)/u. So G's columns are the Jacobian H(uφ) − φHu for
    each φ, then u for the unknown energy, and Hu. On a wall, the flux stands for Hu, and should be zero. M measures
    the size of a change. Its columns are uφ for each φ, then u for a constant, and u again to match G's shape.
    """
    operator, net = cloud.operator, cloud.net
    U, HU, _ = wide_basis(operator, net, [well.products for well in net.wells], batch)
    U, HU = (part.unflatten(1, (len(net.wells), -1)).transpose(0, 1) for part in (U, HU))
    u, Hu = U[..., -1:], HU[..., -1:]  # the only product is the constant
    inside = (torch.arange(len(batch.x), device=U.device) < batch.inside)[:, None]
    jacobian = (HU - U * Hu / u)[..., :-1].where(u != 0, 0)  # an envelope underflows in another well
    residuals = torch.cat([jacobian, u * inside, Hu], 2) * torch.where(inside, 1, operator.wall_weight)
    columns = torch.stack([residuals, torch.cat([U, u], 2) * inside], 1)
    is_in_well = cloud.walkers.mixture.component_of(batch.x) == torch.arange(len(net.wells), device=U.device)[:, None]
    return (columns * is_in_well[:, None, :, None]).mT @ columns


def _least_squares(G: np.ndarray, upper_bounds: np.ndarray) -> np.ndarray:
    """The bounded weights that minimise ‖Jacobian · weights − energy · u + Hu‖², from the Gram matrix G.

    A ridge of `DAMPING` times the present variance of Hu/u keeps noise from being fitted with large weights.
    """
    variance = abs(G[-1, -1] - G[-2, -1] ** 2 / G[-2, -2])
    ridge = np.r_[np.full(len(upper_bounds), DAMPING * variance), 0]
    ridge = ridge + 1e-9 * G.diagonal()[:-1] + 1e-30  # positive definite in spite of rounding
    root = linalg.cholesky(G[:-1, :-1] + np.diag(ridge))
    target = linalg.solve_triangular(root, -G[:-1, -1], trans="T")
    return optimize.lsq_linear(root, target, (-np.inf, np.r_[upper_bounds, np.inf]), method="bvls").x[:-1]


def _with_loose_envelopes(cloud: Cloud) -> Cloud:
    """Add envelopes in which some particles' terms of J are scaled by `LOOSE`.

    An excited atom reaches far beyond its ground state, one electron at a time. The walkers' proposal gets a component
    for each new envelope, which is that much wider along the particle's axes.
    """
    operator, old, walkers = cloud.operator, cloud.net, cloud.walkers
    loose_axes = _loose_axes(cloud)
    envelopes = len(loose_axes)
    gradients, _ = operator.domain.invariant_derivatives(walkers.x, operator.A)
    depends_on = gradients.any(0).cpu().numpy()  # (invariants, d)

    def scales(axes: np.ndarray) -> np.ndarray:
        """`LOOSE` for each input that depends on these axes, and one for the others."""
        return np.where(np.r_[np.tile(axes, FEATURES), depends_on @ axes], LOOSE, 1)

    # An atom's outer electrons are always far out. In the inner ones' units, they would saturate the hidden layers.
    outer = loose_axes[0] & operator.domain.has_centers
    places = [_stretched(place, outer, depends_on @ outer) for place in old.config["wells"]]
    net = new_network(operator, **old.config | dict(wells=places, envelopes=envelopes, count=envelopes * len(places)))
    for i, (well, before) in enumerate(zip(net.wells, old.wells)):
        well.offsets.copy_(before.offsets)
        weights = before.exponent_weights()[0, : sum(well.sizes[:2])]
        for m, axes in enumerate(loose_axes):
            well.add_to_exponent(m, weights * like(scales(axes) / scales(outer), weights))
            well.factors.unflatten(0, (envelopes, -1))[m, i * envelopes + m, -1] = 1

    means, roots = walkers.mixture.means, walkers.mixture.roots
    roots = (like(np.where(loose_axes, 1 / LOOSE, 1)[:, :, None], roots) * roots[:, None]).flatten(0, 1)
    mixture = replace(walkers.mixture, means=means.repeat_interleave(envelopes, 0), roots=roots)
    return Cloud(operator, net, replace(walkers, mixture=mixture), cloud.power)


def _stretched(place: dict[str, Any], axes: np.ndarray, invariants: np.ndarray) -> dict[str, Any]:
    """A well's settings, with units that are longer by 1/`LOOSE` for these masks of the axes and the invariants."""
    masks = {"axes": axes[:, None], "means": invariants, "deviations": invariants}
    return place | {name: (place[name] / np.where(mask, LOOSE, 1)).tolist() for name, mask in masks.items()}


def _loose_axes(cloud: Cloud) -> np.ndarray:
    """For each envelope, a mask (d,) of the axes that it holds loosely. The first is meant for the ground state.

    Only one fermion of a group fits into the tight orbital, so the first envelope holds the others loosely. The second
    holds none so, and the rest one particle each, the most weakly bound first. Of particles that share their orbitals,
    the last stands for all. A particle in a trap is never loose: there, excited states decay as the ground state does.
    All wells have the same number of envelopes, so the lowest one decides.
    """
    domain, well = cloud.operator.domain, cloud.net.wells[0]
    symmetry = domain.symmetry.within_well(well.center, well.axes)
    not_first = np.isin(range(domain.dim), [axis for group in symmetry.groups for axis in group[1:].flat])
    not_last = np.isin(range(domain.dim), [axis for group in symmetry.groups for axis in group[:-1].flat])

    bindings = np.array([_binding(cloud, mask) for mask in domain.particle_masks])
    particles = domain.particle_masks[[i for i in bindings.argsort() if bindings[i] < TRAPPED]]
    for_ground_state = not_first & particles.any(0) & (symmetry.sign < 0)
    most = max(LEAST_LOOSE, MOST_INPUTS // sum(well.sizes[:2]) - 1)
    masks = np.vstack([for_ground_state, np.zeros(domain.dim, bool), particles[~(particles @ not_last)][:most]])
    return unique_rows(masks)


def _binding(cloud: Cloud, mask: np.ndarray) -> float:
    """The median rise of w, in quanta, when the particle with this `mask` (d,) moves `PULLED` times as far out."""
    operator, x = cloud.operator, cloud.walkers.x
    pulled = x + (PULLED - 1) * like(mask, x) * (x - like(operator.center, x))
    rises = (operator.problem.potential.unchecked(pulled) - operator.problem.potential(x)) / operator.problem.density(x)
    return float(rises.median()) / operator.unit
