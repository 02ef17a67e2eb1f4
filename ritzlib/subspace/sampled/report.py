"""What remains once the Ritz values are known: the modes' signs, norm and extent, and doubts that no bar expresses."""

import math

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.result import Doubt
from ritzlib.result.modes import signs
from ritzlib.subspace.estimate import Estimate, Units
from ritzlib.subspace.locate.landscape import HUGE
from ritzlib.subspace.locate.wells import MOST_WELLS
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.features import DEGREES, lowest_degrees
from ritzlib.subspace.sampled.network import KEPT_WALKERS

FEWEST_ROUNDS, MOST_ROUNDS = 2, 64  # draws of all the walkers, for the modes' norm
EMPTY = 1e-4  # of the greatest mass in any well: a well with less holds no mode
WELL_POINTS = 64  # in each well, to estimate its mass
LINES, LINE_STEPS = 128, 1024  # the segments between walkers on which jumps of A are sought, and the steps on each
COARSE = 8  # fine steps in a coarse one
# Where A is smooth, a fine change of log A is 1/COARSE of a coarse one. At a jump the two are equal.
JUMP = 0.4  # the ratio from which we take it for a jump
LEAST_JUMP = 1e-4  # of log A; a smaller one may be float32's rounding
STEP = 0.03  # of a second difference, in widths of the well; a shorter one would show float32's rounding
FAR_AWAY = 1e6  # times its distance: where a particle no longer feels the others
SINGULAR = 5  # a potential is singular if it dips below its median by this many times (median − first decile)


@torch.no_grad()
def finish(cloud: Cloud, estimate: Estimate, k: int, points: int, has_tol: bool) -> tuple[Estimate, Units]:
    """Make the network ready to be evaluated anywhere, and add the doubts. Its norm takes at most so many `points`."""
    operator, walkers = cloud.operator, cloud.walkers
    rounds = int(np.clip(points // len(walkers.x), FEWEST_ROUNDS, MOST_ROUNDS))
    log_mass = walkers.log_integral(cloud.log_density, rounds) + operator.log_density_at_center
    x = operator.problem.wrapped(walkers.x)
    _store_walkers(cloud, x)
    _fix_signs(cloud, x)

    estimate.doubts += _empty_wells(cloud, estimate.values[k - 1])
    estimate.doubts += _too_many_nodes(cloud, k) + _diffusion_jumps(cloud) + _free_particles(cloud, estimate.errors[:k])
    estimate.advice = _advice(cloud, has_tol)
    wells = operator.wells
    return estimate, Units(operator.unit, wells.threshold, wells.reach < math.inf, log_mass, operator.log_factor)


def _store_walkers(cloud: Cloud, x: Tensor) -> None:
    """Keep some of the walkers x and their mixture for observables, and a box three times as wide as theirs."""
    net, mixture = cloud.net, cloud.walkers.mixture
    lower, upper = torch.cat(net.symmetry.images(x)).aminmax(dim=0)
    net.bounds.copy_(torch.stack([2 * lower - upper, 2 * upper - lower]))
    net.points.copy_(x[torch.linspace(0, len(x) - 1, KEPT_WALKERS, device=x.device).long()])
    net.means.copy_(mixture.means)
    net.roots.copy_(mixture.roots)


def _fix_signs(cloud: Cloud, x: Tensor) -> None:
    net, log_measure = cloud.net, cloud.operator.log_measure(x)
    lower, upper = x.aminmax(dim=0)
    u = net.functions(x, log_measure) @ net.mixing
    weights = (log_measure - cloud.log_density(x)).softmax(0)
    net.mixing *= signs((2 * x - lower - upper) / (upper - lower), weights, u)


def _empty_wells(cloud: Cloud, highest: float) -> list[Doubt]:
    """A doubt if no mode lives in a well whose level is below the `highest` value. No residual would show that.

    A Gaussian's energy is an upper bound for its well's level. In a harmonic well it exceeds V = w/ρ at the centre by
    at least a quarter of the level spacing. If it does by under half of that, then ρ forms the well, and the level is
    about V. Where there are too many wells for a network each, all are checked.
    """
    operator, wells = cloud.operator, cloud.operator.wells
    centers = operator.problem.wrapped(torch.from_numpy(wells.minima.centers))
    V = operator.problem.per_density(centers, checked=False)[0]
    levels = np.where(abs(wells.levels - V) < wells.quanta.max(1) / 8, V, wells.levels)
    levels = levels + wells.minima.excitations(cloud.net.symmetry, wells.quanta, 1)[:, 0]  # by Pauli's principle
    is_low = (levels < operator.unit * highest) | (len(levels) > MOST_WELLS)

    normal_numbers = np.random.default_rng(0).normal(size=(WELL_POINTS, operator.domain.dim))
    x = like(wells.minima.points(normal_numbers), cloud.walkers.x)  # (wells, n, d)
    log_volumes = like(np.log(wells.minima.widths).sum(1), x)
    log_masses = (cloud.log_density(x.flatten(0, 1)) / cloud.power).view(len(x), -1).logsumexp(1) + log_volumes
    is_empty = is_low & (log_masses < log_masses.max() + math.log(EMPTY)).cpu().numpy()
    if not is_empty.any():
        return []
    where = wells.minima.centers[is_empty.argmax()].tolist()
    message = (
        f"a mode may be missing: of the {len(levels)} low wells that barriers keep apart, none was found in the one "
        f"near x = [{', '.join(f'{coordinate:.4g}' for coordinate in where)}]"
    )
    return [Doubt("empty well", message)]


def _too_many_nodes(cloud: Cloud, k: int) -> list[Doubt]:
    """A doubt if the k lowest product states need the highest degree that the network has on some axis.

    The first modes and the test for skipped ones are both made of these products, and would miss higher degrees.
    """
    for well in cloud.net.wells:
        symmetry = cloud.net.symmetry.within_well(well.center, well.axes)
        quanta = cloud.operator.metric(well).matrix.diagonal()
        degrees = lowest_degrees(k, well.curvature, well.relative_variance, quanta, symmetry)
        if degrees.max() >= DEGREES - 1:
            message = (
                f"a mode may be missing: some have {DEGREES - 1} nodes or more along one axis; ask for a smaller k"
            )
            return [Doubt("too many nodes", message)]
    return []


def _diffusion_jumps(cloud: Cloud) -> list[Doubt]:
    """A doubt if, on a line between two walkers, the largest change of A does not shrink with the step."""
    operator = cloud.operator
    if operator.problem.diffusion.function is None:
        return []
    from_all_wells = cloud.walkers.x[:: len(cloud.walkers.x) // (2 * LINES)][: 2 * LINES]
    starts, ends = from_all_wells.reshape(LINES, 2, 1, -1).unbind(1)
    x = (starts + torch.linspace(0, 1, LINE_STEPS + 1).to(starts)[:, None] * (ends - starts)).flatten(0, 1)
    log_A = operator.problem.log_diffusion(operator.problem.wrapped(x)).view(LINES, -1)
    stays_inside = operator.log_measure(x).view(LINES, -1).isfinite().all(1)
    fine, coarse = (log_A[stays_inside, ::step].diff().abs().amax(1) for step in (1, COARSE))
    if not ((fine > JUMP * coarse) & (fine > LEAST_JUMP)).any():
        return []
    message = "diffusion jumps, and a smooth network cannot follow the kink that this puts in the modes"
    return [Doubt("diffusion jumps", message)]


def _free_particles(cloud: Cloud, errors: np.ndarray) -> list[Doubt]:
    """A doubt if, in some mode, the outermost particle's own energy is not below zero by the mode's error (k,).

    That energy is the mean of −AΔu/u along the particle's own axes, plus what w would lose if it went far away.
    """
    operator, net, problem = cloud.operator, cloud.net, cloud.operator.problem
    if not len(operator.domain.particle_masks) or problem.density.function is not None:
        return []
    x, k = cloud.walkers.x, len(errors)
    masks = like(operator.domain.particle_masks, x)  # (particles, d), a mask of each one's coordinates
    offsets = x - like(operator.center, x)
    outermost = masks[(offsets.square() @ masks.T).argmax(1)]
    attraction = problem.potential(x) - problem.potential.unchecked(x + FAR_AWAY * outermost * offsets)
    log_root_weights = -cloud.log_density(x) / 2

    def weighted_modes(points: Tensor) -> Tensor:
        return net.functions(points, log_root_weights) @ net.mixing[:, :k]

    u = weighted_modes(x)
    energies = attraction.fmax(like(-HUGE, x)) / problem.density(x) @ u.square()
    for axis in range(int(masks[0].sum())):
        along = outermost * (outermost.cumsum(1) == axis + 1)
        step = STEP * along @ like(np.linalg.cholesky(operator.A).T, x)
        second_difference = weighted_modes(x + step) + weighted_modes(x - step) - 2 * u
        energies -= operator.unit * (u * second_difference).sum(0) / STEP**2
    free = energies / u.square().sum(0) > -like(operator.unit * errors, x)
    if not free.any():
        return []
    bound = int(free.long().argmax())
    message = f"the potential binds only {bound} of the k = {k} states, or too weakly to tell: a particle seems free"
    return [Doubt("not bound", message)]


def _advice(cloud: Cloud, has_tol: bool) -> str:
    """What would make the error smaller."""
    operator = cloud.operator
    w = operator.problem.potential(operator.problem.wrapped(cloud.walkers.x))
    decile, median = w.quantile(like([0.1, 0.5], w))
    if w.min() < median - SINGULAR * (median - decile) and not operator.domain.invariants(cloud.walkers.x).numel():
        return "the potential seems singular: if that is where particles meet, state the problem on rl.Particles"
    more_work = "raise steps and evaluation_points, or go on with start=result, which does about four times the work"
    return more_work if has_tol else f"give a tol, or {more_work}"
