"""What remains once the Ritz values are known: the modes' signs, norm and extent, and doubts that no bar expresses."""

import math

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.tensors import like
from ritzlib.result.modes import signs
from ritzlib.subspace.estimate import Estimate, Units
from ritzlib.subspace.locate.landscape import HUGE
from ritzlib.subspace.locate.wells import MOST_WELLS
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.features import DEGREES, lowest_quanta
from ritzlib.subspace.sampled.network import KEPT_WALKERS

EMPTY = 1e-4  # of the greatest mass in any well
STEP = 0.03  # of a second difference, in widths of the well; a shorter one would show float32's rounding


@torch.no_grad()
def finish(cloud: Cloud, estimate: Estimate, k: int, points: int, has_tol: bool) -> tuple[Estimate, Units]:
    """Make the network ready to be evaluated anywhere. Its norm takes at most this many `points`."""
    operator, net, walkers = cloud.operator, cloud.net, cloud.walkers
    rounds = int(np.clip(points // len(walkers.x), 2, 64))
    log_mass = walkers.log_integral(cloud.log_density, rounds) + operator.log_density_there
    x = operator.problem.wrapped(walkers.x)
    lower, upper = x.aminmax(dim=0)
    net.bounds.copy_(torch.stack([2 * lower - upper, 2 * upper - lower]))
    net.points.copy_(x[torch.linspace(0, len(x) - 1, KEPT_WALKERS, device=x.device).long()])
    net.means.copy_(walkers.mixture.means)
    net.roots.copy_(walkers.mixture.roots)

    u = net.functions(x, operator.log_measure(x)) @ net.mixing
    weights = (operator.log_measure(x) - cloud.log_density(x)).softmax(0)
    net.mixing *= signs((2 * x - lower - upper) / (upper - lower), weights, u)

    estimate.doubts += _empty_wells(cloud, estimate.values[k - 1])
    estimate.doubts += _too_many_nodes(cloud, k) + _jumps(cloud) + _free_particles(cloud, k)
    estimate.advice = _advice(cloud, has_tol)
    wells = operator.wells
    return estimate, Units(operator.unit, wells.threshold, wells.reach < math.inf, log_mass, operator.log_factor)


def _empty_wells(cloud: Cloud, highest: float) -> list[str]:
    """Whether no mode lives in a well that should hold one below the `highest` value. No residual shows that.

    A Gaussian's energy is an upper bound for its well's level. If it lies above V by far less than the zero-point
    energy, a quarter of a quantum, then ρ forms the well, and the true level is about V. Where there are too many
    wells for a network each, all are checked.
    """
    operator, wells = cloud.operator, cloud.operator.wells
    V = operator.problem.per_density(operator.problem.wrapped(torch.from_numpy(wells.minima.centers)), False)[0]
    levels = np.where(abs(wells.levels - V) < wells.quanta.max(1) / 8, V, wells.levels)
    is_low = (levels < operator.unit * highest) | (len(levels) > MOST_WELLS)
    x = like(wells.minima.points(np.random.default_rng(0).normal(size=(64, operator.domain.dim))), cloud.walkers.x)
    log_volumes = like(np.log(wells.minima.widths).sum(1), x)
    log_masses = (cloud.log_density(x.flatten(0, 1)) / cloud.power).view(len(x), -1).logsumexp(1) + log_volumes
    is_empty = is_low & (log_masses < log_masses.max() + math.log(EMPTY)).cpu().numpy()
    if not is_empty.any():
        return []
    where = wells.minima.centers[is_empty.argmax()].tolist()
    return [
        f"a mode may be missing: of the {len(levels)} low wells that barriers keep apart, none was found in the one "
        f"near x = [{', '.join(f'{coordinate:.4g}' for coordinate in where)}]"
    ]


def _too_many_nodes(cloud: Cloud, k: int) -> list[str]:
    """Whether the k lowest product states use up some axis. Then the start and the test for skipped modes are blind."""
    for well in cloud.net.wells:
        if lowest_quanta(k, well.curvature, well.fullness, cloud.operator.metric(well)).max() >= DEGREES - 1:
            return [f"a mode may be missing: some have {DEGREES - 1} nodes or more along one axis; ask for a smaller k"]
    return []


def _jumps(cloud: Cloud) -> list[str]:
    """Whether, on lines between walkers, the largest step of A stays as large when the spacing shrinks."""
    operator = cloud.operator
    if operator.problem.diffusion.function is None:
        return []
    starts, ends = cloud.walkers.x[:256].view(2, 128, 1, -1)
    x = (starts + torch.linspace(0, 1, 1025).to(starts)[:, None] * (ends - starts)).flatten(0, 1)
    log_A = operator.problem.log_diffusion(operator.problem.wrapped(x)).view(128, -1)
    log_A = log_A[operator.log_measure(x).view(128, -1).isfinite().all(1)]
    fine, coarse = (log_A[:, ::stride].diff().abs().amax(1) for stride in (1, 8))
    if not ((fine > 0.4 * coarse) & (fine > 1e-4)).any():
        return []
    return ["diffusion jumps, and a smooth network cannot follow the kink that this puts in the modes"]


def _free_particles(cloud: Cloud, k: int) -> list[str]:
    """Whether, in some mode, the outermost particle has a positive energy of its own, so that nothing holds it.

    That energy is the mean of −AΔu/u along the particle's own axes, plus what w would lose if it went far away.
    """
    operator, net, problem = cloud.operator, cloud.net, cloud.operator.problem
    if not len(operator.domain.bodies) or problem.density.function is not None:
        return []
    x, bodies = cloud.walkers.x, like(operator.domain.bodies, cloud.walkers.x)
    offsets, log_scale = x - like(operator.center, x), -cloud.log_density(x) / 2
    outermost = bodies[(offsets.square() @ bodies.T).argmax(1)]
    attraction = problem.potential(x) - problem.potential.unchecked(x + 1e6 * outermost * offsets)

    def modes(points: Tensor) -> Tensor:
        return net.functions(points, log_scale) @ net.mixing[:, :k]

    u = modes(x)
    energies = attraction.fmax(like(-HUGE, x)) / problem.density(x) @ u.square()
    for axis in range(int(bodies[0].sum())):
        along = outermost * (outermost.cumsum(1) == axis + 1)
        step = STEP * along @ like(np.linalg.cholesky(operator.A).T, x)
        energies -= operator.unit * (u * (modes(x + step) + modes(x - step) - 2 * u)).sum(0) / STEP**2
    free = energies > 0
    if not free.any():
        return []
    bound = int(free.long().argmax())
    return [f"the potential binds only {bound} of the k = {k} states, or too weakly to tell: a particle seems free"]


def _advice(cloud: Cloud, has_tol: bool) -> str:
    """What would make the error smaller."""
    operator = cloud.operator
    w = operator.problem.potential(operator.problem.wrapped(cloud.walkers.x))
    low, middle = w.quantile(like([0.1, 0.5], w))
    if w.min() < middle - 5 * (middle - low) and not operator.domain.invariants(cloud.walkers.x).numel():
        return "the potential seems singular: if that is where particles meet, state the problem on rl.Particles"
    more_work = "raise steps and evaluation_points, or go on with start=result, which does about four times the work"
    return more_work if has_tol else f"give a tol, or {more_work}"
