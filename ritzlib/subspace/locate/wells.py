"""The search for wells. A solver that refines or samples where its modes are never finds another, deep well by itself.

Gaussian states descend from many starts, and where one comes to rest is a well. Each round starts from the dips that a
scan around the newest wells has met, and from random points. The search ends when a round finds no new low well, or
after `MOST_ROUNDS`, or with over `MOST_WELLS`. An axis's *quantum* is the spacing of the levels along it.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ritzlib.problem import Box, Problem
from ritzlib.subspace.locate.descent import ROUNDING, descend, energies_with_walls
from ritzlib.subspace.locate.far_field import far_field
from ritzlib.subspace.locate.landscape import HUGE, Gaussians, Landscape
from ritzlib.subspace.locate.scan import WAYPOINTS, dips_around, first_in_each_basin

MOST_WELLS = 24
MOST_ROUNDS = 8
STARTS = 32  # in a round: the most random points
SCALES = np.geomspace(1e-15, 1e15, 150)  # the lengths that a problem may have
THIN = 0.25  # of a quantum: a lower barrier does not keep two wells apart
SAME_WELL = 0.3  # a larger overlap of two Gaussians; for equal ones, a distance under three widths


@dataclass
class Wells:
    """The low `minima` of a Gaussian's energy, their `levels` (m,), ascending, and their axes' `quanta` (m, d).

    No mode above `threshold` is bound. Beyond `reach` widths from the first minimum, the potential may fall away.
    `dips` (n, d) are all the low points that the search met, also those of wells too narrow or shallow for a Gaussian.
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

    def cover(self, others: "Wells") -> bool:
        """Whether a network for these wells can start a solve for the `others`: no well is new, or much deeper."""
        g, rises = self.minima, self.levels - self.levels[0]
        z = (others.minima.centers[:, None] - g.centers) @ np.linalg.inv(g.frame) / g.widths
        twins = np.square(z).max(2).argmin(1)
        near = abs(z[np.arange(len(z)), twins]).max() < 2
        return bool(near and (others.levels - others.levels[0] > rises[twins] - 0.1 * self.quanta.min()).all())

    def as_lists(self) -> dict[str, Any]:
        """What JSON can hold."""
        arrays = vars(self.minima) | {"levels": self.levels, "quanta": self.quanta}
        return {name: array.tolist() for name, array in arrays.items()} | {"reach": min(self.reach, HUGE)}

    @classmethod
    def from_lists(cls, lists: dict[str, Any]) -> "Wells":
        """The same wells again, without their threshold."""
        *minima, levels, quanta = (np.array(lists[name]) for name in ("centers", "widths", "frame", "levels", "quanta"))
        return cls(Gaussians(*minima), levels, quanta, reach=lists["reach"] if lists["reach"] < HUGE else math.inf)


@np.errstate(all="ignore")
def find_wells(
    problem: Problem, k: int, turn: bool, hints: Any = (), weighted: bool = True, most_rounds: int = MOST_ROUNDS
) -> Wells:
    """The wells that may hold one of the lowest k modes. With `turn`, their axes are the first one's normal modes.

    Descents also start from the points `hints` (n, d), and in every piece of the domain. `weighted` is `Landscape`'s.
    """
    land, domain = Landscape(problem, weighted), problem.domain
    turn = turn and not isinstance(domain, Box) and not len(domain.bodies)
    first, starts, dips = _first_starts(land)
    starts += _narrow_at(np.reshape([*domain.inner_points, *hints], (-1, domain.dim)), first)
    scanned = first[:0]
    for rounds in itertools.count(1):
        ends, at_rest = descend(land, starts)
        minima = _distinct(land, ends[at_rest])
        low = _low(land, minima, k) if len(minima) else first
        new = low[_overlaps(land, low, scanned).max(1, initial=0) < SAME_WELL]
        is_last = len(low) > MOST_WELLS or not len(new)
        is_turned = rounds > min(domain.dim, 2)  # twice, since the first turn has its widths from the wrong frame
        if rounds == most_rounds or (is_last and is_turned):
            break
        if turn:
            low = low.in_frame(land.normal_modes(low[:1]))
        starts = low + _scattered(land, low)
        if len(new):
            new = new.in_frame(low.frame)
            met = dips_around(land, new)
            points = np.vstack([low.centers, met])
            starts += _narrow_at(points[first_in_each_basin(land, points, np.arange(len(points)) >= len(low))], low[:1])
            dips, scanned = np.vstack([dips, met]), scanned.in_frame(new.frame) + new
    return Wells(low, *land.energies(low), *far_field(land, low[:1], ends[~at_rest]), np.vstack([dips, minima.centers]))


@np.errstate(all="ignore")
def leads_to_new_well(problem: Problem, wells: Wells, k: int, points: np.ndarray) -> bool:
    """Whether a descent from one of the `points` (n, d) ends in a low well that is not among the `wells`."""
    land, known = Landscape(problem), wells.minima
    ends, at_rest = descend(land, _narrow_at(points, known[:1]))
    minima = _distinct(land, known + ends[at_rest])
    low = _low(land, minima, k)
    is_deeper = land.energies(low)[0][0] < wells.levels[0] - THIN * wells.quanta[0].max()  # it may absorb a known one
    return bool(is_deeper or (len(minima) > len(known) and _overlaps(land, low, known).max(1).min() < SAME_WELL))


def _first_starts(land: Landscape) -> tuple[Gaussians, Gaussians, np.ndarray]:
    """A Gaussian that stands in if none comes to rest, the starts of the first round, and the dips (n, d) met so far.

    No length is known yet, so the scan from the domain's centre covers all the `SCALES`.
    """
    central = _gaussian_at(land, land.domain.center)
    dips = dips_around(land, central, *SCALES[[0, -1]] / central.widths.min())
    if not len(dips):
        return central, central, dips
    lowest = _gaussian_at(land, dips[0])
    is_lower = np.diff(land.heights(np.vstack([central.centers, dips[0]]), central.centers))[0] < 0
    return lowest if is_lower else central, central + _narrow_at(dips[:1], central), dips


def _gaussian_at(land: Landscape, center: np.ndarray) -> Gaussians:
    """One Gaussian within the domain, of the least of the `SCALES` at which its energy has a minimum.

    If there is none, it is a tenth of a bounded domain. On an unbounded one, it is the least at which the
    potential energy has changed by more than a quantum; or about one, if the potential is constant.
    """
    domain, A = land.domain, land.problem.matrix
    frame = np.eye(domain.dim) if isinstance(domain, Box) else np.linalg.cholesky(A / A.max()).T
    widths = SCALES[:, None].clip(1e3 * np.spacing(abs(center).max()), domain.half_widths / 10)
    lower, upper = domain.bounds()
    g = Gaussians(center.clip(lower + 3 * widths, upper - 3 * widths), widths, frame)

    energies, quanta = land.energies(g, nodes=16)
    rises = (np.diff(energies) >= 0) & (energies[:-1] < HUGE / 100) & np.diff(widths, axis=0).any(1)
    rises &= quanta[:-1].min(1) > ROUNDING * abs(energies[:-1])
    if rises.any() or domain.bounded:
        return g[[rises.argmax() if rises.any() else -1]]
    potentials = land.on_gaussians(g, land.nodes[:16])[0].mean(1)
    is_felt = abs(potentials - potentials[0]) > quanta.max(1)
    return g[[is_felt.argmax() if is_felt.any() else len(g) // 2]]


def _narrow_at(points: np.ndarray, well: Gaussians) -> Gaussians:
    """Starts at points (n, d) that feel only the slope there: far narrower than a `well`, and than the way to it."""
    distances = np.linalg.norm((points - well.centers) @ np.linalg.inv(well.axes[0]), axis=1, keepdims=True)
    return Gaussians(points, well.widths * (distances / 100).clip(1e-6, 1 / 30), well.frame)


def _scattered(land: Landscape, around: Gaussians) -> Gaussians:
    """Starts at 2 to 100 widths from these Gaussians, along an axis or in any direction.

    Every third start, and any that falls outside, is drawn from the whole of the domain's bounded axes instead.
    """
    rng, domain, dim = land.rng, land.domain, land.domain.dim
    count = STARTS // 2 * min(dim - 1, 2)  # on a line the scan leaves nothing to chance
    homes = around[rng.integers(len(around), size=count)]
    directions = rng.normal(size=(count, dim))
    directions[::2] *= np.eye(dim)[np.resize(np.argsort(-around.widths[0]), count // 2)]
    distances = np.exp(rng.uniform(math.log(2), math.log(100), (count, 1)))
    centers = homes.points((distances * directions / np.linalg.norm(directions, axis=1, keepdims=True))[:, None])[:, 0]
    anywhere = np.where(np.isfinite(domain.half_widths), domain.starts(count, rng), centers)
    stays = domain.contains(centers) & (np.arange(count) % 3 > 0)
    centers = np.where(stays[:, None], centers, np.clip(anywhere, *domain.bounds()))
    return Gaussians(centers, homes.widths * rng.uniform(0.2, 1, (count, 1)), around.frame)


def _distinct(land: Landscape, g: Gaussians) -> Gaussians:
    """Lowest first. One is left out if it overlaps a lower one, or if only a thin barrier parts it from a near one."""
    if not len(g):
        return g
    levels, quanta = energies_with_walls(land, g)
    overlaps = _overlaps(land, g, g)
    first, *others = levels.argsort()
    kept = [first]
    for i in others:
        if overlaps[i, kept].max() > SAME_WELL:
            continue
        ways = land.offsets(g.centers[i], g.centers[kept])
        shares = (ways @ np.linalg.inv(g.axes[i])) ** 2 + 1e-9
        barriers = (
            (_highest_between(land, g[[i]], ways[j], g.widths[kept[j]]) - levels[i], shares[j])
            for j in shares.sum(1).argsort()[:2]
        )
        if all(height > THIN * np.average(quanta[i], weights=share) for height, share in barriers):
            kept.append(i)
    return g[kept]


def _overlaps(land: Landscape, g: Gaussians, others: Gaussians) -> np.ndarray:
    """∫uv (m, n) between m normalised Gaussian states and n `others`."""
    ways = land.offsets(g.centers[:, None], others.centers) @ np.linalg.inv(g.frame)
    own, theirs = g.widths[:, None], others.in_frame(g.frame).widths
    variances = own**2 + theirs**2
    return (np.sqrt(2 * own * theirs / variances) * np.exp(-(ways**2) / (4 * variances))).prod(2)


def _highest_between(land: Landscape, start: Gaussians, way: np.ndarray, widths: np.ndarray) -> float:
    """The highest energy on the straight way to another Gaussian, which has these `widths`."""
    t = WAYPOINTS[:, None]
    between = Gaussians(start.centers + t * way, start.widths ** (1 - t) * widths**t, start.frame)
    return float(energies_with_walls(land, between)[0].max())


def _low(land: Landscape, minima: Gaussians, k: int) -> Gaussians:
    """Those whose level is at most a quantum above the k-th lowest, if all the wells were oscillators. Lowest first."""
    levels, quanta = land.energies(minima)
    rungs = [level + lowest_sums(np.outer(some, np.arange(k)), k) for level, some in zip(levels, quanta)]
    is_low = levels <= np.sort(np.concatenate(rungs))[k - 1] + np.maximum(quanta.max(1), quanta[0].max())
    return minima[is_low][levels[is_low].argsort()]


def lowest_sums(rows: np.ndarray, k: int) -> np.ndarray:
    """The k lowest sums of one entry from each row."""
    sums = np.zeros(1)
    for row in rows:
        sums = np.sort(np.add.outer(sums, row).ravel())[:k]
    return sums
