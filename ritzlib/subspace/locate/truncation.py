"""From the wells to the part of the domain on which Gauss rules solve.

Along a line through the lowest well, the WKB rule ∫ √((E − V)/a) dt = π(n + ½) gives rough levels E, and beyond its
turning point a mode decays like exp(−∫ √((V − E)/a) dt). This is a first guess: the solver moves an end outward if a
mode reaches it, or if a dip beyond it lies below the true levels.
"""

import copy
import math

import numpy as np
import shapely
import torch

from ritzlib.problem import Ball, Box, Domain, Polygon, Problem
from ritzlib.subspace.locate.far_field import along_rays
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape
from ritzlib.subspace.locate.scaling import Dips, TruncatedDomain
from ritzlib.subspace.locate.wells import MOST_ROUNDS, Wells, find_wells, lowest_sums

RADII = np.geomspace(1e-2, 1e6, 500)  # along a line, in widths of the well
LONGEST = 50  # widths; above one dimension, a line that slowly leaves a valley would pass for a very wide well
WEAKEST = 0.01  # the least binding energy that the window allows for, over the ground state's


@np.errstate(all="ignore")
def find_window(problem: Problem, k: int, decay: float, turn: bool) -> TruncatedDomain:
    """A window at whose artificial walls the lowest k modes should have fallen to exp(−decay).

    In a bounded domain a weight may hold a mode on a wall, so there only the potential can rule out a part.
    """
    domain = problem.domain
    if domain.bounded and problem.potential.function is None:
        return TruncatedDomain.whole(problem)
    if domain.bounded:
        window = _truncated(problem, k, decay, turn, most_rounds=1)
        if not window.artificial.any():  # no part can be ruled out, so the cells' own scan will see all wells
            return window
    return _truncated(problem, k, decay, turn, MOST_ROUNDS)


def _truncated(problem: Problem, k: int, decay: float, turn: bool, most_rounds: int) -> TruncatedDomain:
    """The window for the wells that so many rounds of the search find."""
    domain, searched = problem.domain, _in_bounding_box(problem)
    wells = find_wells(searched, k, turn, weighted=not domain.bounded, most_rounds=most_rounds)
    window = _around(Landscape(searched, weighted=not domain.bounded), wells, k, decay)
    if isinstance(domain, Box):
        return _within_box(window, problem)
    if not domain.bounded or (_fits(window, domain) and problem.alpha.min() >= 0):
        return window
    return TruncatedDomain.whole(problem)


def _in_bounding_box(problem: Problem) -> Problem:
    """For a ball or a polygon, the problem on the box around it. A confined coefficient can be called there."""
    if isinstance(problem.domain, Box) or not problem.domain.bounded:
        return problem
    boxed, box = copy.copy(problem), Problem(Box(*problem.domain.bounds()))
    boxed.domain, boxed.dirichlet, boxed.periodic, boxed.alpha = box.domain, box.dirichlet, box.periodic, box.alpha
    return boxed


def _around(land: Landscape, wells: Wells, k: int, decay: float) -> TruncatedDomain:
    """The window of the lowest well, widened to give the same room to each other well and dip that may hold a mode."""
    well, dim = wells.minima[:1], land.domain.dim
    longest = LONGEST if dim > 1 else math.inf
    lines = [Line(land, well, axis, min(longest, wells.reach)) for axis in range(dim)]
    excitation = lowest_sums(np.array([line.excitations(k) for line in lines]), k)[-1]
    extents = np.transpose([line.extent(line.ground + excitation, decay) for line in lines])
    lower, upper = well.widths * extents.clip(-longest, longest)

    zero_point = sum(line.ground - line.bottom for line in lines)
    level = min(max(line.bottom for line in lines) + zero_point + excitation, wells.threshold)  # about λ_k
    dips = _dips(land, wells)
    z = (dips.x - well.centers) @ np.linalg.inv(well.frame)
    z = z[dips.below(level, ((z < 0.6 * lower) | (z > 0.6 * upper)).any(1))]  # those near or beyond an end
    margin = np.minimum(-lower, upper)
    lower, upper = np.vstack([lower, z - margin]).min(0), np.vstack([upper, z + margin]).max(0)

    shape, artificial = Box([-1] * dim, [1] * dim), np.ones(2 * dim, bool)
    far_out = wells.threshold, max(wells.reach, 1), dips
    return TruncatedDomain(shape, well.centers[0], well.frame, lower, upper, artificial, well.widths[0], *far_out)


def _dips(land: Landscape, wells: Wells) -> Dips:
    """The search's wells and dips, within the lowest well's reach."""
    center, met = wells.minima.centers[0], torch.from_numpy(np.vstack([wells.minima.centers, wells.dips]))
    x = land.domain.nearest(land.problem.wrapped(met)).numpy()
    x = x[np.linalg.norm((x - center) @ np.linalg.inv(wells.minima.axes[0]), axis=1) < wells.reach]
    heights = land.heights(x, center)
    return Dips(land, x[heights.argsort()], np.sort(heights))


class Line:
    """The one-dimensional problem along one axis of a `well`, in its widths. Beyond the `horizon` V may not fall."""

    def __init__(self, land: Landscape, well: Gaussians, axis: int, horizon: float) -> None:
        direction = np.eye(land.domain.dim)[axis]
        self.V = along_rays(land, well, np.stack([-direction, direction]), RADII)  # backward and forward
        self.V[:, horizon < RADII] = np.maximum.accumulate(self.V[:, horizon < RADII], 1)
        z = np.r_[-RADII, RADII][:, None] * direction
        quanta = land.on_gaussians(well, z)[1][0, :, axis].reshape(2, -1)  # a·A_ii, in these units
        self.path = np.gradient(RADII) / np.sqrt(quanta)
        self.bottom, self.top = self.V.min(), self.V[:, -1].min()
        self.ground = self.levels(np.zeros(1))[0]

    def phases(self, energies: np.ndarray) -> np.ndarray:
        """∫ √((E − V)/a) dt for each energy E, over where V is below it."""
        return np.sqrt((energies[:, None] - self.V.ravel()).clip(0)) @ self.path.ravel()

    def levels(self, n: np.ndarray) -> np.ndarray:
        """By bisection through all magnitudes. A level that is not bound comes out as the `top`."""
        low, high = np.arcsinh(np.outer([self.bottom, self.top], np.full(len(n), HUGE)))
        for _ in range(50):
            middle = (low + high) / 2
            phases = self.phases(np.sinh(middle) / HUGE)
            low, high = np.where(phases < math.pi * (n + 0.5), (middle, high), (low, middle))
        return np.sinh(low) / HUGE

    def excitations(self, k: int) -> np.ndarray:
        """The k lowest levels above the ground state."""
        n = np.unique([0, 1, k // 4, k // 2, k])
        return np.interp(np.arange(k), n, self.levels(n) - self.ground)

    def extent(self, energy: float, decay: float) -> np.ndarray:
        """The two ends at which a mode of this energy, or a weakly bound one, has fallen to exp(−decay)."""
        binds = self.phases(np.array([self.top]))[0] > math.pi / 2 and self.top - self.ground > 1e-9 * abs(self.top)
        energy = min(energy, self.top - WEAKEST * (self.top - (self.ground if binds else self.bottom)))
        if not energy > self.bottom:  # a constant potential
            return np.array([-8.0, 8.0])
        is_forbidden = np.minimum.accumulate(self.V[:, ::-1], 1)[:, ::-1] >= energy  # from there on outward
        exponents = (self.path * np.sqrt((self.V - energy) * is_forbidden)).cumsum(1)
        return np.array([-1, 1]) * [np.interp(decay, exponent, RADII) for exponent in exponents]


def _within_box(window: TruncatedDomain, problem: Problem) -> TruncatedDomain:
    """The part of the window in a box. A wall stays if it may hold modes of its own.

    One with α < 0 does. So does one toward which A rises, which the effective potential does not show.
    """
    box = problem.domain
    weighted = not box.bounded and problem.diffusion.function is not None
    walls = np.stack(box.bounds(), 1) - window.center[:, None]
    stays = (problem.periodic | (problem.alpha < 0) | weighted).reshape(-1, 2) & np.isfinite(walls)
    ends = np.where(stays, walls, np.stack([window.lower, window.upper], 1))
    return window.between(box, *ends.clip(walls[:, :1], walls[:, 1:]).T)


def _fits(window: TruncatedDomain, domain: Domain) -> bool:
    """Whether the window lies within a polygon or a ball."""
    if isinstance(domain, Polygon):
        return domain.region.covers(shapely.box(*window.center + window.lower, *window.center + window.upper))
    assert isinstance(domain, Ball)
    farthest = domain.dim**0.5 * np.maximum(-window.lower, window.upper).max()
    offset = np.linalg.norm(window.center - domain.center)
    return bool(offset + farthest <= domain.radius and (not domain.hole or offset - farthest >= domain.inner_radius))
