"""Find the wells that barriers keep apart. In high dimension, training that starts in one never learns of another."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .domains import Box
from .landscape import HUGE, Landscape
from .window import Apart, Window

MOST_WELLS = 24
BARRIER = 2.5  # the action ∫ √((w − Eρ)/A) of a barrier that training no longer crosses
DISTANCES = np.geomspace(1e-3, 1e3, 240)  # in units of the ground state's spread


class Well(NamedTuple):
    """A local minimum x. Along each axis it has the radius r at which the potential has risen by A/r².

    For an oscillator, that rise is the zero-point energy, and the ground state is exp(−t²/2r²). A radius is infinite
    if only the walls confine a mode.
    """

    x: np.ndarray
    depth: float
    middle: np.ndarray
    radii: np.ndarray
    zero_point: np.ndarray

    @property
    def level(self) -> float:
        return self.depth + self.zero_point.sum()


class Basins:
    """The landscape's wells, measured along the window's axes and against the deepest one."""

    def __init__(self, land: Landscape, window: Window, deepest: np.ndarray) -> None:
        self.land, self.window, self.frame, self.inverse = land, window, window.frame, np.linalg.inv(window.frame)
        self.stiffness = (self.inverse.T @ land.problem.matrix @ self.inverse).diagonal()
        periodic = land.problem.periodic[::2] if isinstance(land.domain, Box) else False
        self.period = np.where(periodic, 2 * land.domain.half_widths, np.inf)
        self.spread = window.spread  # which may span several wells
        self.deepest = self.well(deepest)
        self.spread = np.minimum(self.deepest.radii, 2 * window.spread)
        self.steps = self.spread[:, None] * self.frame
        self.seen = np.zeros((0, len(deepest)))

    def between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The shortest way, along the axes."""
        way = (end - start) @ self.inverse
        return way - np.round(way / self.period) * np.nan_to_num(self.period, posinf=0)

    def within_reach(self, x: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(self.between(self.window.center, x) / self.window.spread, axis=1)
        return self.land.domain.contains(x) & (distances < self.window.reach)

    def is_new(self, x: np.ndarray) -> bool:
        return bool((abs(self.between(self.seen, x) / self.deepest.radii).max(1) >= 0.5).all())

    def scans(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points on both sides of x along each axis, as (d, 2, distances, d), and V there."""
        lengths = self.spread[:, None, None] * np.outer([-1, 1], DISTANCES)
        points = self.land.wrapped(x + lengths[..., None] * self.frame[:, None, None])
        V = np.nan_to_num(self.land.values(points)[0], nan=HUGE)
        return points, np.where(abs(lengths) > self.period[:, None, None] / 2, HUGE, V)

    def well(self, x: np.ndarray) -> Well:
        (depth,), (a,) = self.land.values(x[None])
        rise = np.maximum.accumulate(self.scans(x)[1], 2) - depth
        lengths, axes, last = self.spread[:, None] * DISTANCES, np.arange(len(x)), len(DISTANCES) - 1
        energies = a * self.stiffness[:, None] / lengths**2
        turning = (rise[:, :, None] < energies[:, None, :, None]).sum(3).clip(1) - 1  # (d, side, energy)
        radius = (DISTANCES[turning].mean(1) > DISTANCES).sum(1).clip(max=last)
        ends = turning[axes, :, radius]
        walled = (np.take_along_axis(rise, (ends[..., None] + 1).clip(max=last), 2) > HUGE / 2).all((1, 2))
        middle = self.land.wrapped(x + np.diff(DISTANCES[ends])[:, 0] / 2 * self.spread @ self.frame)
        return Well(x, depth, middle, np.where(walled, np.inf, lengths[axes, radius]), energies[axes, radius])

    def dips(self, x: np.ndarray) -> np.ndarray:
        """The lowest local minima on the axes through x. In a lattice, they lead to the neighbours."""
        points, V = self.scans(x)
        inner = V[..., 1:-1]
        inner = np.where((inner < V[..., :-2]) & (inner <= V[..., 2:]), inner, np.inf).ravel()
        best = inner.argsort()[: 2 * len(x)]
        return points[:, :, 1:-1].reshape(-1, len(x))[best[inner[best] < np.inf]]

    def isolated_minima(self, starts: np.ndarray, highest: float) -> np.ndarray:
        """Downhill from the starts, lowest first. Pushed aside, they return; a point in a level valley does not."""
        x, V = self.land.descend(starts, self.steps)
        push = self.land.rng.choice([-0.7, 0.7], x.shape) @ self.steps
        pushed = np.where(self.land.domain.contains(x + push)[:, None], x + push, x - push)
        drift = self.between(x, self.land.descend(pushed, self.steps)[0]) / self.deepest.radii
        kept = (np.linalg.norm(drift, axis=1) < 0.1) & self.within_reach(x) & (highest > V)
        return x[kept][V[kept].argsort()]

    def low_wells(self, minima: np.ndarray, excitation: float) -> list[Well]:
        """The wells that may hold a bound level within `excitation` of the deepest one's, in the order of levels."""
        land, deepest, threshold, dim = self.land, self.deepest, self.window.threshold, len(self.spread)
        directions = land.directions()[2 * dim :]
        scattered = deepest.x + directions * np.geomspace(3, 100, len(directions))[:, None] @ self.steps
        starts = np.vstack([deepest.x, minima, land.wrapped(scattered)])
        if isinstance(box := land.domain, Box):
            starts = np.vstack([starts, land.rng.uniform(box.lower, box.upper, (64, dim))])
        highest = min(deepest.depth + 1.3 * deepest.zero_point.sum() + excitation, threshold)
        wells: list[Well] = []
        for _ in range(4):
            starts, dips = starts[self.within_reach(starts)], [starts[:0]]
            for x in filter(self.is_new, self.isolated_minima(starts, highest) if len(starts) else []):
                if len(wells) > 4 * MOST_WELLS:
                    break
                well, self.seen = self.well(x), np.vstack([self.seen, x])
                # Only where two wells differ are their estimated levels uncertain against each other.
                least = well.depth - deepest.depth + 2 * (well.zero_point - deepest.zero_point).clip(max=0).sum()
                bound = well.depth + 0.7 * well.zero_point.sum() <= threshold
                if bound and least <= excitation + deepest.zero_point.max():
                    wells.append(well)
                    dips.append(self.dips(x))
            starts = land.rng.permutation(np.vstack(dips))[:128]
        return sorted(wells, key=lambda well: well.level)

    def barrier(self, start: Well, end: Well) -> float:
        """The action of the thickest barrier on the easier of two ways: straight, or along one axis after another."""
        way = self.between(start.x, end.x)
        energy = start.depth + np.average(start.zero_point, weights=(way / start.radii) ** 2 + 1e-12)
        legs, actions = np.diag(way)[abs(way) > start.radii], []
        for path in (way[None], legs)[: 1 + (len(legs) > 1)]:
            steps = np.repeat(path / 64, 64, 0)
            V, a = self.land.values(self.land.wrapped(start.x + steps.cumsum(0) @ self.frame))
            rate = np.nan_to_num(np.sqrt((V - energy).clip(0) / a * (steps**2 @ (1 / self.stiffness))), nan=np.inf)
            actions.append(np.bincount((rate == 0).cumsum(), rate).max())
        return min(actions)

    def apart(self, wells: list[Well]) -> Apart | None:
        """The wells, with those merged that only a thin barrier separates. None if they all merge."""
        groups: list[list[Well]] = []
        for well in wells:
            if home := next((group for group in groups if self.barrier(group[0], well) < BARRIER), None):
                home.append(well)
            elif len(groups) <= MOST_WELLS:
                groups.append([well])
        middles, radii = [], []
        for group in groups:
            lowest = group[0]
            shared = [well.middle for well in group if well.level < lowest.level + lowest.zero_point.max()]
            ways = self.between(lowest.middle, np.array(shared))
            middles.append(self.land.wrapped(lowest.middle + (ways.max(0) + ways.min(0)) / 2 @ self.frame))
            radii.append(np.maximum(lowest.radii, np.ptp(ways, axis=0) / 2**0.5))
        return Apart(np.array(middles), np.array(radii)) if len(groups) > 1 else None


def with_separate_wells(land: Landscape, window: Window, minima: np.ndarray, excitation: float) -> Window:
    """The window, told of all low wells. The search starts from the `minima`, of which the first is the deepest."""
    basins = Basins(land, window, minima[0])
    wells = basins.low_wells(minima, excitation)
    valleys = window.wells[[basins.is_new(window.center + z @ window.frame) for z in window.wells[:, :-1]]]
    rows = [[*(well.middle - window.center) @ basins.inverse, well.level - wells[0].level] for well in wells]
    return replace(window, wells=np.vstack([*rows, valleys]), apart=basins.apart(wells))
