"""The search for wells. A solver that refines or samples where its modes are never finds another, deep well by itself.

This is multistart minimisation of the energy of a Gaussian state. Each round descends from the wells so far, from
random points around them, and from the dips that a scan around the newest ones has met. A well is *low* if it may hold
one of the lowest k modes. The search ends when a round finds no new low well. Of wells that differ only by an
exchange of identical particles, one stands for all.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.problem import Domain, Problem
from ritzlib.subspace.locate.descent import ROUNDING, descend, energies_with_walls
from ritzlib.subspace.locate.far_field import far_field
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape
from ritzlib.subspace.locate.scan import WAYPOINTS, closer_look, dips_around, first_in_each_basin

MOST_WELLS = 24  # each gets a network of its own, so the search gives up beyond these
MOST_ROUNDS = 8  # ends the search on an endless lattice of wells
RANDOM_STARTS = 32  # in a round, from three dimensions on
SCALES = np.geomspace(1e-15, 1e15, 150)  # the lengths that a problem may have
FEW_NODES = 16  # in a mean over a Gaussian, where only its order of magnitude is sought
LOW_BARRIER = 0.25  # of a quantum: an axis's kinetic energy. A lower barrier does not keep two wells apart
SAME_WELL = 0.3  # Gaussians that overlap more are one well; for equal ones, that is a distance under three widths
MOST_SHIFT, MOST_DROP = 2, 0.1  # widths and quanta by which a well may move and deepen before a warm start is refused


@dataclass
class Wells:
    """The low `minima` of a Gaussian's energy, their energies `levels` (m,), ascending, and their `quanta` (m, d).

    `threshold` and `reach` are those of `far_field`. `dips` (n, d) are all the low points that the search met, also
    those of wells too narrow or shallow for a Gaussian.
    """

    minima: Gaussians
    levels: np.ndarray
    quanta: np.ndarray
    threshold: float = math.inf
    reach: float = math.inf
    dips: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def envelopes(self) -> Gaussians:
        """The minima; or if they are too many, as on a thin shell, one Gaussian that covers them all."""
        g = self.minima
        if len(g) <= MOST_WELLS:
            return g
        variances = (g.centers @ np.linalg.inv(g.frame)).var(0) + (g.widths**2).mean(0)
        return Gaussians(g.centers.mean(0)[None], np.sqrt(variances)[None], g.frame)

    def cover(self, others: "Wells", symmetry: Symmetry) -> bool:
        """Whether a network for these wells can start a solve for the `others`: no well is new, or much deeper."""
        g = self.minima.images(symmetry)
        distances = abs((others.minima.centers[:, None] - g.centers) @ np.linalg.inv(g.frame) / g.widths).max(2)
        drops = (self.levels - self.levels[0])[distances.argmin(1) % len(self.levels)] - (
            others.levels - others.levels[0]
        )
        return bool(distances.min(1).max() < MOST_SHIFT and drops.max() < MOST_DROP * self.quanta.min())

    def as_lists(self) -> dict[str, Any]:
        """The wells as JSON can hold them, for a network's `config`."""
        arrays = vars(self.minima) | {"levels": self.levels, "quanta": self.quanta}
        return {name: array.tolist() for name, array in arrays.items()} | {"reach": min(self.reach, HUGE)}

    @classmethod
    def from_lists(cls, lists: dict[str, Any]) -> "Wells":
        """The inverse of `as_lists`, without the threshold and the dips."""
        *minima, levels, quanta = (np.array(lists[name]) for name in ("centers", "widths", "frame", "levels", "quanta"))
        return cls(Gaussians(*minima), levels, quanta, reach=lists["reach"] if lists["reach"] < HUGE else math.inf)


@np.errstate(all="ignore")
def find_wells(
    problem: Problem, k: int, rotate: bool, hints: ArrayLike = (), weighted: bool = True, most_rounds: int = MOST_ROUNDS
) -> Wells:
    """The wells that may hold one of the lowest k modes. With `rotate`, their axes are the first one's normal modes.

    Descents also start from the points `hints` (n, d), and in every piece of the domain. `weighted` is `Landscape`'s.
    """
    landscape, domain = Landscape(problem, weighted), problem.domain
    rotate = rotate and not _has_walls_along_axes(domain) and not len(domain.particle_masks)
    least_rounds = 1 + min(domain.dim, 2)  # rotate twice, since the first rotation has its widths from the wrong frame
    fallback, starts, dips = _first_starts(landscape)
    for points in (domain.inner_points, hints):
        starts += _narrow_at(np.reshape(points, (-1, domain.dim)), fallback)
    scanned = fallback[:0]

    for rounds in range(1, most_rounds + 1):
        ends, at_rest = descend(landscape, starts)
        minima = _distinct(landscape, ends[at_rest])
        low = _low(landscape, minima, k) if len(minima) else fallback
        new = low[_is_new(landscape, low, scanned)]
        is_finished = not len(new) or len(low) > MOST_WELLS
        if rounds == most_rounds or (is_finished and rounds >= least_rounds):
            break
        if rotate:
            low = low.in_frame(landscape.normal_modes(low[:1]))
        starts = low + _random_starts(landscape, low)
        if len(new):
            new = new.in_frame(low.frame)
            new_dips = dips_around(landscape, new)
            starts += _starts_in_other_basins(landscape, low.images(domain.symmetry), new_dips)
            if domain.dim > 3:
                starts += _narrow_at(closer_look(landscape, new), low[:1])
            dips = np.vstack([dips, new_dips])
            scanned = scanned.in_frame(low.frame) + new

    levels, quanta = landscape.energies(low)
    threshold, reach = far_field(landscape, low[:1], escaped=ends[~at_rest])
    return Wells(low, levels, quanta, threshold, reach, np.vstack([dips, minima.centers]))


@np.errstate(all="ignore")
def leads_to_new_well(problem: Problem, wells: Wells, k: int, points: np.ndarray) -> bool:
    """Whether a descent from one of the `points` (n, d) ends in a low well that is not among the `wells`."""
    landscape, known = Landscape(problem), wells.minima
    ends, at_rest = descend(landscape, _narrow_at(points, known[:1]))
    minima = _distinct(landscape, known + ends[at_rest])
    low = _low(landscape, minima, k)
    # A deeper well may have merged with a known one, so that the count does not show it.
    is_deeper = landscape.energies(low)[0][0] < wells.levels[0] - LOW_BARRIER * wells.quanta[0].max()
    return bool(is_deeper or (len(minima) > len(known) and _is_new(landscape, low, known).any()))


def _has_walls_along_axes(domain: Domain) -> bool:
    """Whether the domain is a box. Its Gaussians keep the axes of x, along which its modes may separate."""
    return domain.is_product and bool(domain.sides)


def _first_starts(landscape: Landscape) -> tuple[Gaussians, Gaussians, np.ndarray]:
    """A Gaussian that stands in if none comes to rest, the starts of the first round, and the dips (n, d) met so far.

    No length is known yet, so the scan from the domain's centre covers all the `SCALES`.
    """
    central = _gaussian_at(landscape, landscape.domain.center)
    dips = dips_around(landscape, central, *SCALES[[0, -1]] / central.widths.min())
    if not len(dips):
        return central, central, dips
    in_lowest_dip = _gaussian_at(landscape, dips[0])
    at_center, at_dip = landscape.heights(np.vstack([central.centers, dips[0]]), central.centers)
    return in_lowest_dip if at_dip < at_center else central, central + _narrow_at(dips[:1], central), dips


def _gaussian_at(landscape: Landscape, center: np.ndarray) -> Gaussians:
    """A Gaussian at this point, whose width is the least of the `SCALES` at which its energy has a minimum.

    If there is none, the width is a tenth of a bounded domain's half-width. On an unbounded one, it is the least at
    which the potential energy has changed by more than a quantum; or about one, if the potential is constant.
    """
    domain, A = landscape.domain, landscape.problem.matrix
    frame = np.eye(domain.dim) if _has_walls_along_axes(domain) else np.linalg.cholesky(A / A.max()).T
    resolution = 1e3 * np.spacing(abs(center).max())  # leaves three digits of an offset from the centre
    widths = SCALES[:, None].clip(resolution, domain.half_widths / 10)
    lower, upper = domain.bounds()
    trials = Gaussians(center.clip(lower + 3 * widths, upper - 3 * widths), widths, frame)

    energies, quanta = landscape.energies(trials, FEW_NODES)
    is_resolved = (energies < HUGE / 100) & (quanta.min(1) > ROUNDING * abs(energies))
    rises = (np.diff(energies) >= 0) & np.diff(widths, axis=0).any(1) & is_resolved[:-1]
    if rises.any():
        return trials[[rises.argmax()]]
    if domain.bounded:
        return trials[[-1]]
    potentials = landscape.on_gaussians(trials, landscape.nodes[:FEW_NODES])[0].mean(1)
    has_changed = abs(potentials - potentials[0]) > quanta.max(1)
    return trials[[has_changed.argmax() if has_changed.any() else len(trials) // 2]]


def _narrow_at(points: np.ndarray, well: Gaussians) -> Gaussians:
    """Starts at the points (n, d). They are far narrower than a known `well` and than their distance from it, so that
    they follow the gradient where they stand."""
    distances = np.linalg.norm((points - well.centers) @ np.linalg.inv(well.axes[0]), axis=1, keepdims=True)
    return Gaussians(points, well.widths * (distances / 100).clip(1e-6, 1 / 30), well.frame)


def _starts_in_other_basins(landscape: Landscape, wells: Gaussians, dips: np.ndarray) -> Gaussians:
    """One start in each basin that holds some of the `dips` (n, d) and none of the `wells`."""
    points = np.vstack([wells.centers, dips])
    is_dip = np.arange(len(points)) >= len(wells)
    return _narrow_at(points[first_in_each_basin(landscape, points, is_dip)], wells[:1])


def _random_starts(landscape: Landscape, wells: Gaussians) -> Gaussians:
    """Starts at 2 to 100 widths from these wells. Half lie along an axis, the widest first, and half in any direction.

    Every third start, and any that falls outside, is drawn from the whole of the domain's bounded axes instead.
    """
    rng, domain, dim = landscape.rng, landscape.domain, landscape.domain.dim
    count = RANDOM_STARTS // 2 * min(dim - 1, 2)  # on a line the scan leaves nothing to chance
    origins = wells[rng.integers(len(wells), size=count)]
    directions = rng.normal(size=(count, dim))
    directions[::2] *= np.eye(dim)[np.resize(np.argsort(-wells.widths[0]), count // 2)]
    distances = np.exp(rng.uniform(math.log(2), math.log(100), (count, 1)))
    z = distances * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    nearby = origins.points(z[:, None])[:, 0]
    anywhere = np.where(np.isfinite(domain.half_widths), domain.starts(count, rng), nearby)
    stays_nearby = domain.contains(nearby) & (np.arange(count) % 3 > 0)
    centers = np.where(stays_nearby[:, None], nearby, np.clip(anywhere, *domain.bounds()))
    return Gaussians(centers, origins.widths * rng.uniform(0.2, 1, (count, 1)), wells.frame)


def _distinct(landscape: Landscape, g: Gaussians) -> Gaussians:
    """One Gaussian for each well, lowest first.

    One is left out if it overlaps a lower one, or if only a low barrier parts it from one of the nearest two such.
    """
    if not len(g):
        return g
    levels, quanta = energies_with_walls(landscape, g)
    first, *others = levels.argsort()
    kept = [first]
    for i in others:
        lower = g[kept].images(landscape.domain.symmetry)
        if _overlaps(landscape, g[[i]], lower).max() > SAME_WELL:
            continue
        offsets = landscape.offsets(g.centers[i], lower.centers)
        squares = (offsets @ np.linalg.inv(g.axes[i])) ** 2 + 1e-9
        for j in squares.sum(1).argsort()[:2]:
            barrier = _highest_between(landscape, g[[i]], offsets[j], lower.widths[j]) - levels[i]
            if not barrier > LOW_BARRIER * np.average(quanta[i], weights=squares[j]):  # the quantum in that direction
                break
        else:
            kept.append(i)
    return g[kept]


def _overlaps(landscape: Landscape, g: Gaussians, others: Gaussians) -> np.ndarray:
    """∫uv (m, n) between m normalised Gaussian states and n `others`."""
    offsets = landscape.offsets(g.centers[:, None], others.centers) @ np.linalg.inv(g.frame)
    own, theirs = g.widths[:, None], others.in_frame(g.frame).widths
    variances = own**2 + theirs**2
    return (np.sqrt(2 * own * theirs / variances) * np.exp(-(offsets**2) / (4 * variances))).prod(2)


def _is_new(landscape: Landscape, g: Gaussians, known: Gaussians) -> np.ndarray:
    """Which Gaussians (m,) overlap none of the `known` ones."""
    return _overlaps(landscape, g, known.images(landscape.domain.symmetry)).max(1, initial=0) < SAME_WELL


def _highest_between(landscape: Landscape, start: Gaussians, offset: np.ndarray, widths: np.ndarray) -> float:
    """The highest energy on the segment from one Gaussian to another, which lies at this `offset` with these widths."""
    t = WAYPOINTS[:, None]
    between = Gaussians(start.centers + t * offset, start.widths ** (1 - t) * widths**t, start.frame)
    return float(energies_with_walls(landscape, between)[0].max())


def _low(landscape: Landscape, minima: Gaussians, k: int) -> Gaussians:
    """The minima at most a quantum above λ_k, lowest first. To guess λ_k, each well is taken for an oscillator."""
    levels, quanta = landscape.energies(minima)
    spectra = levels[:, None] + minima.excitations(landscape.domain.symmetry, quanta, k)
    kth_level = np.sort(spectra, axis=None)[k - 1]
    is_low = levels <= kth_level + np.maximum(quanta.max(1), quanta[0].max())
    return minima[is_low][levels[is_low].argsort()]
