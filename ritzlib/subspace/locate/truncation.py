"""From the wells to a box outside which the modes are negligible. Gauss rules solve in that box.

With V = w/ρ and a = A/ρ along a line through the lowest well, the WKB rule ∫ √((E − V)/a) dt = π(n + ½) gives rough
levels E, and beyond its turning point a mode decays like exp(−∫ √((V − E)/a) dt). This is a first guess: the solver
moves an end outward if a mode reaches it, or if a minimum of V beyond it lies below the true levels.

z is the coordinate along the lowest well's axes: x = center + z @ frame.
"""

import copy
import math

import numpy as np
import shapely
import torch

from ritzlib.numerics.sums import lowest_sums
from ritzlib.problem import Ball, Box, Domain, Polygon, Problem
from ritzlib.subspace.locate.far_field import along_rays
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape
from ritzlib.subspace.locate.scaling import Barrier, LocalMinima, TruncatedDomain
from ritzlib.subspace.locate.wells import MOST_ROUNDS, Wells, find_wells

RADII = np.geomspace(1e-2, 1e6, 500)  # along a line, in widths of the well
LONGEST = 50  # widths; above one dimension, a line that slowly leaves a valley would pass for a very wide well
FLAT_EXTENT = 8.0  # widths, for a constant potential, which sets no length of its own
WEAKEST = 0.01  # the least binding energy that the box allows for, over the ground state's
UNBOUND = 1e-9  # a binding energy below this share of the potential is rounding
NEAR_END = 0.6  # of the way to an end: a minimum that lies farther out needs more room
NEAR_WALL = 0.25  # of the box's length: a shorter gap to a wall is not worth an artificial end
BISECTIONS = 50  # about the bits of a float


@np.errstate(all="ignore")
def truncate(problem: Problem, k: int, decay: float, rotate: bool) -> TruncatedDomain:
    """A box at whose artificial ends the lowest k modes should have fallen to exp(−decay), or else the whole domain.

    With `rotate` its axes may follow the potential's normal modes. In a bounded domain ρ may hold a mode on a wall,
    so there only the potential can rule out a part.
    """
    if problem.domain.bounded:
        if problem.potential.function is None:
            return TruncatedDomain.whole(problem)
        truncated = _around_wells(problem, k, decay, rotate, most_rounds=1)
        if not truncated.artificial.any():  # nothing is cut off, so the solver's own scan will see all wells
            return truncated
    return _around_wells(problem, k, decay, rotate, MOST_ROUNDS)


def _around_wells(problem: Problem, k: int, decay: float, rotate: bool, most_rounds: int) -> TruncatedDomain:
    """The box for the wells that so many rounds of the search find."""
    domain, dim = problem.domain, problem.domain.dim
    searched = problem if domain.is_product else _in_bounding_box(problem)
    wells = find_wells(searched, k, rotate, weighted=not domain.bounded, most_rounds=most_rounds)
    landscape = Landscape(searched, weighted=not domain.bounded)
    minima = _local_minima(landscape, wells)
    well = wells.minima[:1]
    center = well.centers[0]

    ends = _ends(minima, wells, k, decay)
    artificial = np.ones((dim, 2), bool)
    wall_scales = np.zeros(len(domain.sides))
    if not domain.is_product:
        if not _contains_box(domain, center, ends) or problem.alpha.min() < 0:
            return TruncatedDomain.whole(problem)
    elif domain.sides:
        ends, artificial = _within_walls(problem, center, ends)
        wall_scales = np.repeat(2 / np.ptp(ends, axis=1), 2)

    middle, half = ends.mean(1), np.ptp(ends, axis=1) / 2
    origin, axes = center + middle @ well.frame, half[:, None] * well.frame
    barrier = None
    if wells.reach < math.inf:
        barrier = Barrier(-middle / half, max(wells.reach, 1) * well.widths[0] / half)
    cube = Box([-1] * dim, [1] * dim)
    return TruncatedDomain(cube, origin, axes, artificial.ravel(), wall_scales, wells.threshold, barrier, minima)


def _in_bounding_box(problem: Problem) -> Problem:
    """The problem on the box around its ball or polygon. A confined coefficient can be called there."""
    box = Problem(Box(*problem.domain.bounds()))
    boxed = copy.copy(problem)
    boxed.domain, boxed.dirichlet, boxed.periodic, boxed.alpha = box.domain, box.dirichlet, box.periodic, box.alpha
    return boxed


def _local_minima(landscape: Landscape, wells: Wells) -> LocalMinima:
    """All that the search met, but for those beyond a barrier where the potential falls away."""
    center = wells.minima.centers[0]
    met = torch.from_numpy(np.vstack([wells.minima.centers, wells.dips]))
    x = landscape.domain.nearest(landscape.problem.wrapped(met)).numpy()
    x = x[np.linalg.norm((x - center) @ np.linalg.inv(wells.minima.axes[0]), axis=1) < wells.reach]
    heights = landscape.heights(x, center)
    return LocalMinima(landscape, x[heights.argsort()], np.sort(heights))


def _ends(minima: LocalMinima, wells: Wells, k: int, decay: float) -> np.ndarray:
    """The ends (d, 2) in z for the lowest well, widened to give the same room to each minimum that may hold a mode."""
    well, dim = wells.minima[:1], minima.landscape.domain.dim
    longest = LONGEST if dim > 1 else math.inf
    lines = [WkbLine(minima.landscape, well, axis, min(longest, wells.reach)) for axis in range(dim)]
    excitations, _ = lowest_sums([line.excitations(k) for line in lines], k)
    excitation = excitations[-1]
    extents = np.transpose([line.extent(line.ground + excitation, decay) for line in lines])
    lower, upper = well.widths * extents.clip(-longest, longest)

    zero_point = sum(line.ground - line.bottom for line in lines)
    level = min(max(line.bottom for line in lines) + zero_point + excitation, wells.threshold)  # about λ_k
    z = (minima.x - well.centers) @ np.linalg.inv(well.frame)
    z = z[minima.below(level, ((z < NEAR_END * lower) | (z > NEAR_END * upper)).any(1))]
    room = np.minimum(-lower, upper)
    return np.stack([np.vstack([lower, z - room]).min(0), np.vstack([upper, z + room]).max(0)], 1)


class WkbLine:
    """The one-dimensional problem along one axis of a `well`, in its widths. Beyond the `horizon` V may not fall."""

    def __init__(self, landscape: Landscape, well: Gaussians, axis: int, horizon: float) -> None:
        direction = np.eye(landscape.domain.dim)[axis]
        self.V = along_rays(landscape, well, np.stack([-direction, direction]), RADII)  # backward and forward
        self.V[:, horizon < RADII] = np.maximum.accumulate(self.V[:, horizon < RADII], 1)
        z = np.r_[-RADII, RADII][:, None] * direction
        a = landscape.on_gaussians(well, z)[1][0, :, axis].reshape(2, -1)  # along this axis, in these units
        self.weights = np.gradient(RADII) / np.sqrt(a)  # dt/√a
        self.bottom = self.V.min()
        self.threshold = self.V[:, -1].min()
        self.ground = self.levels(np.zeros(1))[0]

    def phases(self, energies: np.ndarray) -> np.ndarray:
        """∫ √((E − V)/a) dt for each energy E, over where V is below it."""
        return np.sqrt((energies[:, None] - self.V.ravel()).clip(0)) @ self.weights.ravel()

    def levels(self, n: np.ndarray) -> np.ndarray:
        """The n-th levels, by bisection in arsinh E, which spans all magnitudes. One not bound is the `threshold`."""
        low, high = np.arcsinh(np.outer([self.bottom, self.threshold], np.full(len(n), HUGE)))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            phases = self.phases(np.sinh(middle) / HUGE)
            low, high = np.where(phases < math.pi * (n + 0.5), (middle, high), (low, middle))
        return np.sinh(low) / HUGE

    def excitations(self, k: int) -> np.ndarray:
        """The k lowest levels above the ground state, interpolated between a few of them."""
        n = np.unique([0, 1, k // 4, k // 2, k])
        return np.interp(np.arange(k), n, self.levels(n) - self.ground)

    def extent(self, energy: float, decay: float) -> np.ndarray:
        """The two ends at which a mode of this energy, or a weakly bound one, has fallen to exp(−decay)."""
        top = self.threshold
        binds = self.phases(np.array([top]))[0] > math.pi / 2 and top - self.ground > UNBOUND * abs(top)
        energy = min(energy, top - WEAKEST * (top - (self.ground if binds else self.bottom)))
        if not energy > self.bottom:
            return np.array([-FLAT_EXTENT, FLAT_EXTENT])
        is_forbidden = np.minimum.accumulate(self.V[:, ::-1], 1)[:, ::-1] >= energy  # from there on outward
        exponents = (self.weights * np.sqrt((self.V - energy) * is_forbidden)).cumsum(1)
        return np.array([-1, 1]) * [np.interp(decay, exponent, RADII) for exponent in exponents]


def _within_walls(problem: Problem, center: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `ends` (d, 2) in z, fitted into the problem's box, and which of them are then artificial.

    A wall is kept if it may hold modes of its own. One with α < 0 does. So does one toward which A rises, which the
    effective potential does not show.
    """
    walls = np.stack(problem.domain.bounds(), 1) - center[:, None]
    may_rise = not problem.domain.bounded and problem.diffusion.function is not None
    is_kept = (problem.periodic | (problem.alpha < 0) | may_rise).reshape(-1, 2) & np.isfinite(walls)
    ends = np.where(is_kept, walls, ends).clip(walls[:, :1], walls[:, 1:])
    artificial = abs(walls - ends) > NEAR_WALL * np.ptp(ends, axis=1, keepdims=True)
    return np.where(artificial, ends, walls), artificial


def _contains_box(domain: Domain, center: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the box with these `ends` (d, 2) about the `center` lies within a polygon or a ball."""
    if isinstance(domain, Polygon):
        return domain.region.covers(shapely.box(*(center + ends.T).ravel()))
    assert isinstance(domain, Ball)
    farthest = domain.dim**0.5 * abs(ends).max()
    offset = np.linalg.norm(center - domain.center)
    return bool(offset + farthest <= domain.radius and (not domain.hole or offset - farthest >= domain.inner_radius))
