"""The first network: in each well an envelope, which is the best product of functions of single coordinates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import linalg, optimize
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.numerics.walkers import Mixture, Walkers
from ritzlib.subspace.locate.landscape import HUGE, Gaussians
from ritzlib.subspace.sampled.basis import wide_basis
from ritzlib.subspace.sampled.cloud import Cloud, log_weights_of
from ritzlib.subspace.sampled.network import MixtureModes, WellNetwork
from ritzlib.subspace.sampled.operator import Batch, Operator

NODES = 4096  # from each well's Gaussian
NEWTON_STEPS = 8
DAMPING = 0.03
LONGEST_STEP = 0.5  # the root mean square of a change in an exponent
CONFINEMENT = 1.5  # times the decay that would just keep an envelope from peaking in another well
WAYPOINTS = 17  # from one well to another
LARGEST_RISE = 1.0  # of an envelope's logarithm there; with more, its own well gets too few of the walkers
LOOSE = 0.35  # the factor on a particle's terms in a further envelope; hydrogen's third shell has 1/3
MOST_ENVELOPES = 4  # in a well


@torch.no_grad()
def ground_states(operator: Operator, walkers: int, power: float, batches: int, own_exponents: bool) -> Cloud:
    """A network whose functions are its envelopes, and walkers that follow them. Each solve takes some `batches`."""
    cloud = Cloud(operator, _gaussian_network(operator), _first_walkers(operator, walkers), power)
    confined = _confine(cloud)
    for _ in range(NEWTON_STEPS):
        _normalise(cloud)
        change = _newton_step(cloud, batches, confined)
        confined |= _confine(cloud)
        if change < 1e-3:
            break
    if own_exponents:
        cloud = _with_loose_envelopes(cloud)
    for _ in range(len(cloud.net.wells[0].offsets)):
        _normalise(cloud)
    return cloud


def new_network(operator: Operator, **config: Any) -> MixtureModes:
    return MixtureModes(operator.domain, operator.generator, **config).to(operator.generator.device)


def _nodes(operator: Operator, g: Gaussians) -> Tensor:
    """Points from one Gaussian that lie in the domain."""
    z = np.random.default_rng(0).normal(size=(NODES, g.widths.shape[1]))
    x = torch.tensor(g.points(z)[0], device=operator.generator.device)
    return x[operator.log_measure(x).isfinite()]


def _first_walkers(operator: Operator, count: int) -> Walkers:
    """About equally many from each minimum's Gaussian."""
    wells, device = operator.wells, operator.generator.device
    x = torch.cat([_nodes(operator, wells.minima[[i]]) for i in range(len(wells.minima))])
    x = x[torch.randint(len(x), (count,), generator=operator.generator, device=device)]
    g = wells.envelopes
    axes = g.widths[:, :, None] * g.frame
    parts = g.centers, np.linalg.cholesky(axes.mT @ axes), operator.problem.periods, np.stack(operator.domain.bounds())
    return Walkers(x, Mixture.around(*(torch.tensor(part, device=device) for part in parts)), operator.generator)


def _gaussian_network(operator: Operator) -> MixtureModes:
    """In each well, J = constant + Σ b_i s_i − p_i s_i²/2 is chosen so that c √ρ exp(J) is nearest to its Gaussian."""
    g, problem = operator.wells.envelopes, operator.problem
    nodes = [_nodes(operator, g[[i]]) for i in range(len(g))]
    places = [_place(operator, g[[i]], x) for i, x in enumerate(nodes)]
    walls = dict(dirichlet=problem.dirichlet.tolist(), periods=problem.periods.tolist())
    net = new_network(operator, wells=places, width=1, envelopes=1, count=len(g), **walls)
    for i, (well, x) in enumerate(zip(net.wells, nodes)):
        features = well.features.values(well.coordinates(x))[:2].double()
        J = -features[1].sum(0) / 2 - operator.log_measure(x)
        columns = torch.cat([*features, 1 + 0 * J[None]]).T
        weights = torch.linalg.lstsq(columns, J[:, None]).solution[:, 0]
        well.add_to_exponent(0, weights[:-1])
        well.offsets.fill_(weights[-1])
        well.factors[i, -1] = 1
    return net


def _place(operator: Operator, g: Gaussians, x: Tensor) -> dict[str, list]:
    """A well's settings, as `WellNetwork` takes them. The points x are from its Gaussian."""
    axes, periods = g.widths[0][:, None] * g.frame, operator.problem.periods
    half_widths = operator.domain.half_widths.clip(max=HUGE) @ abs(np.linalg.inv(axes))
    invariants = operator.domain.invariants(x).cpu().numpy()
    place = dict(center=g.centers[0], axes=axes, quanta=np.zeros((1, len(axes)), int))
    place["curvature"] = 2 * math.pi * g.widths[0] / np.where(periods > 0, periods, np.inf)
    place["fullness"] = (1 / half_widths**2).clip(max=1 / 3) * (periods == 0)
    place |= dict(means=invariants.mean(0), deviations=invariants.std(0))
    return {name: array.tolist() for name, array in place.items()}


def _confine(cloud: Cloud) -> np.ndarray:
    """Add −Σ p_i s_i²/2 to an exponent if its envelope rises, on the way to another well, far above its central value.

    Where ρ alone forms a well, a constant exponent fits best, but would put all the mass where ρ is largest. To cancel
    a rise r at s takes Σ p_i s_i² = 2r, and we take each p_i in proportion to s_i². Returns the axes (wells, d) that
    got most of it.
    """
    centers = like(np.array([well.center for well in cloud.net.wells]), cloud.walkers.x)
    confined = np.zeros(centers.shape, bool)
    for i, well in enumerate(cloud.net.wells):
        x = centers[i].lerp(centers, like(np.linspace(0, 1, WAYPOINTS), centers)[:, None, None]).flatten(0, 1)
        logs, squares = _log_envelope(cloud.operator, well, x), well.coordinates(x).square()
        rises = logs - logs[0]
        needed = torch.where((rises > LARGEST_RISE) & rises.isfinite(), 2 * rises / squares.sum(0), 0)
        if needed.any():
            shares = squares[:, needed.argmax()] / squares[:, needed.argmax()].sum()
            curvatures = CONFINEMENT * needed.max() * shares / shares.square().sum()
            well.add_to_exponent(0, torch.cat([0 * curvatures, -curvatures]).float())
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
    cloud.settle(3)
    x = cloud.walkers.x
    squares = net.functions(x, cloud.operator.log_measure(x) + log_weights_of(cloud.log_density(x)) / 2).square()
    log_masses = squares.sum(0).clamp_min(1e-20).log()
    for well, some in zip(net.wells, log_masses.view(len(net.wells), -1, 1)):
        well.offsets -= some / 2
    cloud.settle(2)


def _newton_step(cloud: Cloud, batches: int, confined: np.ndarray) -> float:
    """Make each envelope's local energy Hu/u more nearly constant. Returns the size of the largest change.

    On the `confined` axes (wells, d) the weight of s² may not rise, so the waves must make up for it within the well.
    """
    net, points, sizes = cloud.net, cloud.batches(), []
    grams = sum(_normal_equations(cloud, next(points)) for _ in range(batches)).cpu().numpy()  # type: ignore[union-attr]
    for well, (G, M), axes in zip(net.wells, grams, confined):
        if not (np.isfinite(G).all() and M[-1, -1] > 0):
            continue
        room = well.room_in_exponent().cpu().numpy()
        room[well.dim + np.flatnonzero(axes)] = 0
        change = _least_squares(G / M[-1, -1], room)
        change = np.r_[change, -M[-1, :-2] @ change / M[-1, -1], 0]  # with a constant that keeps the mass
        sizes.append(math.sqrt(abs(change @ M @ change) / M[-1, -1]))
        change *= LONGEST_STEP / max(sizes[-1], LONGEST_STEP)
        well.add_to_exponent(0, torch.from_numpy(change[:-2]).to(well.exponents))
        well.offsets += change[-2]
    return max(sizes, default=0)


def _normal_equations(cloud: Cloud, batch: Batch) -> Tensor:
    """For each well, on its own points, the Gram matrices of two sets of columns: (wells, 2, features + 2, same).

    If J changes by a feature φ, then Hu/u changes by (H(uφ) − φHu)/u. So the first set is H(uφ) − φHu for each φ, u
    for the unknown energy, and Hu. The second is uφ, u and u. On a wall, n·A∇u + αu stands for Hu, and should be zero.
    """
    operator, net = cloud.operator, cloud.net
    U, HU, _ = wide_basis(operator, net, [well.products for well in net.wells], batch)
    U, HU = (part.unflatten(1, (len(net.wells), -1)).transpose(0, 1) for part in (U, HU))
    u, Hu = U[..., -1:], HU[..., -1:]
    inside = (torch.arange(len(batch.x), device=U.device) < batch.inside)[:, None]
    slopes = (HU - U * Hu / u)[..., :-1].where(u != 0, 0)  # an envelope underflows in another well
    residuals = torch.cat([slopes, u * inside, Hu], 2) * torch.where(inside, 1, operator.wall_weight)
    columns = torch.stack([residuals, torch.cat([U, u], 2) * inside], 1)
    at_home = cloud.walkers.mixture.homes(batch.x) == torch.arange(len(net.wells), device=U.device)[:, None]
    return (columns * at_home[:, None, :, None]).mT @ columns


def _least_squares(G: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The weights, none above its `room`, that minimise ‖slopes · weights − energy · u + Hu‖², from the Gram matrix.

    Each weight pays its square times the present variance. That keeps noise from being fitted with large weights.
    """
    variance = abs(G[-1, -1] - G[-2, -1] ** 2 / G[-2, -2])
    ridge = np.diag(np.r_[np.full(len(room), DAMPING * variance), 0] + 1e-9 * G.diagonal()[:-1] + 1e-30)
    root = linalg.cholesky(G[:-1, :-1] + ridge)
    target = linalg.solve_triangular(root, -G[:-1, -1], trans="T")
    return optimize.lsq_linear(root, target, (-np.inf, np.r_[room, np.inf]), method="bvls").x[:-1]


def _with_loose_envelopes(cloud: Cloud) -> Cloud:
    """Add an envelope for each of up to three particles, in which it is held more loosely.

    An excited atom reaches far beyond its ground state, one electron at a time. The walkers' mixture gets a part each.
    """
    operator, old, walkers = cloud.operator, cloud.net, cloud.walkers
    bodies = np.vstack([np.zeros(operator.domain.dim, bool), operator.domain.bodies])[:MOST_ENVELOPES]
    net = new_network(operator, **old.config | dict(envelopes=len(bodies), count=len(bodies) * len(old.wells)))
    involves = operator.domain.invariant_derivatives(walkers.x, operator.A)[0].any(0).cpu().numpy()  # (invariants, d)
    for i, (well, before) in enumerate(zip(net.wells, old.wells)):
        well.offsets.copy_(before.offsets)
        for m, body in enumerate(bodies):
            loosened = np.r_[np.resize(body, well.sizes[0]), involves @ body]
            weights = before.exponent_weights()[0, : len(loosened)]
            well.add_to_exponent(m, weights * like(np.where(loosened, LOOSE, 1), weights))
            well.factors.unflatten(0, (len(bodies), -1))[m, i * len(bodies) + m, -1] = 1
    means, roots = walkers.mixture.means, walkers.mixture.roots
    roots = (like(np.where(bodies, 1 / LOOSE, 1)[:, :, None], roots) * roots[:, None]).flatten(0, 1)
    mixture = replace(walkers.mixture, means=means.repeat_interleave(len(bodies), 0), roots=roots)
    return Cloud(operator, net, replace(walkers, mixture=mixture), cloud.power)
