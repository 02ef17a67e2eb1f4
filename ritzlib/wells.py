"""Find the wells that barriers keep apart. In high dimension, training that starts in one never learns of another."""

import numpy as np

from .domains import Box
from .landscape import HUGE, Landscape
from .window import Apart

MOST_WELLS = 24
BARRIER = 2.5  # the action ∫ √((w − Eρ)/A) of a barrier that training no longer crosses
DISTANCES = np.geomspace(1e-3, 1e3, 240)  # in units of the ground state's spread


class Basins:
    """Local minima. Along each axis a well has the radius r at which the potential has risen by A/r².

    For an oscillator, that is the zero-point energy, and the ground state is exp(−t²/2r²).
    """

    def __init__(self, land: Landscape, frame: np.ndarray, spread: np.ndarray) -> None:
        self.land, self.frame, self.spread, self.inverse = land, frame, spread, np.linalg.inv(frame)
        self.stiffness = (self.inverse.T @ land.problem.matrix @ self.inverse).diagonal()
        periodic = land.problem.periodic[::2] if isinstance(land.domain, Box) else False
        self.period = np.where(periodic, 2 * land.domain.half_widths, np.inf)

    def between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The shortest way, along the axes."""
        way = (end - start) @ self.inverse
        return way - np.round(way / self.period) * np.nan_to_num(self.period, posinf=0)

    def scans(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points on both sides of x along each axis, as (d, 2, distances, d), and V there."""
        lengths = self.spread[:, None, None] * np.outer([-1, 1], DISTANCES)
        points = self.land.wrapped(x + lengths[..., None] * self.frame[:, None, None])
        V = np.nan_to_num(self.land.values(points)[0], nan=HUGE)
        return points, np.where(abs(lengths) > self.period[:, None, None] / 2, HUGE, V)

    def shape(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The well's middle, radii and zero-point energies. A radius is infinite if only the walls confine a mode."""
        (depth,), (a,) = self.land.values(x[None])
        rise = np.maximum.accumulate(self.scans(x)[1], 2) - depth
        lengths = self.spread[:, None] * DISTANCES
        energies = a * self.stiffness[:, None] / lengths**2
        steps = (rise[:, :, None] < energies[:, None, :, None]).sum(3).clip(1) - 1  # (d, side, energy)
        first = (DISTANCES[steps].mean(1) > DISTANCES).sum(1).clip(max=len(DISTANCES) - 1)
        axes = np.arange(len(x))
        ends = steps[axes, :, first]
        loose = (np.take_along_axis(rise, (ends[..., None] + 1).clip(max=len(DISTANCES) - 1), 2) > HUGE / 2).all((1, 2))
        middle = x + np.diff(DISTANCES[ends])[:, 0] / 2 * self.spread @ self.frame
        return self.land.wrapped(middle), np.where(loose, np.inf, lengths[axes, first]), energies[axes, first]

    def barrier(self, start: np.ndarray, end: np.ndarray, energy: float, radii: np.ndarray) -> float:
        """The action of the thickest barrier on the easier of two ways: straight, or along one axis after another."""
        way = self.between(start, end)
        legs = np.diag(way)[abs(way) > radii]
        actions = []
        for path in (way[None], legs)[: 1 + (len(legs) > 1)]:
            steps = np.repeat(path / 64, 64, 0)
            V, a = self.land.values(self.land.wrapped(start + steps.cumsum(0) @ self.frame))
            rate = np.nan_to_num(np.sqrt((V - energy).clip(0) / a * (steps**2 @ (1 / self.stiffness))), nan=np.inf)
            actions.append(np.bincount((rate == 0).cumsum(), rate).max())
        return min(actions)


def separate_wells(
    land: Landscape,
    minima: np.ndarray,
    depths: np.ndarray,
    center: np.ndarray,
    frame: np.ndarray,
    spread: np.ndarray,
    excitation: float,
    threshold: float,
    reach: float,
) -> tuple[np.ndarray, Apart | None]:
    """The wells that may hold a level within `excitation` of the deepest one's: all, as `Window.wells`, and apart."""
    basins, dim = Basins(land, frame, spread), len(center)
    deepest, bottom = minima[depths.argmin()], depths.min()
    _, radii, zero_point = basins.shape(deepest)
    basins.spread = widths = np.minimum(radii, 2 * spread)
    steps, highest = widths[:, None] * frame, bottom + 1.3 * zero_point.sum() + excitation
    directions = land.directions()[2 * dim :]
    scattered = deepest + directions * np.geomspace(3, 100, len(directions))[:, None] @ steps
    starts = np.vstack([deepest, minima, land.wrapped(scattered)])
    if isinstance(box := land.domain, Box):
        starts = np.vstack([starts, land.rng.uniform(box.lower, box.upper, (64, dim))])
    found: list[tuple] = []
    seen = np.zeros((0, dim))
    for _ in range(4):
        starts = starts[land.domain.contains(starts)]
        starts = starts[np.linalg.norm(basins.between(center, starts) / spread, axis=1) < reach]
        if not len(starts):
            break
        x, V = land.descend(starts, steps)
        kicks = land.rng.choice([-0.7, 0.7], x.shape) @ steps
        back = land.descend(np.where(land.domain.contains(x + kicks)[:, None], x + kicks, x - kicks), steps)[0]
        isolated = np.linalg.norm(basins.between(x, back) / radii, axis=1) < 0.1  # not in a level valley
        near = np.linalg.norm(basins.between(center, x) / spread, axis=1) < reach
        dips = [starts[:0]]
        for i in np.flatnonzero(isolated & near & (V < min(highest, threshold)))[np.argsort(V[isolated & near & (V < min(highest, threshold))])]:
            if len(found) > 4 * MOST_WELLS or (abs(basins.between(seen, x[i]) / radii).max(1) < 0.5).any():
                continue
            seen = np.vstack([seen, x[i]])
            middle, own_radii, own = basins.shape(x[i])
            # Only where two wells differ are their estimated levels uncertain against each other.
            least = V[i] - bottom + 2 * (own - zero_point).clip(max=0).sum()
            if least > excitation + zero_point.max() or V[i] + 0.7 * own.sum() > threshold:
                continue
            found.append((V[i] + own.sum(), V[i], x[i], middle, own_radii, own))
            points, along = basins.scans(x[i])
            inner = along[..., 1:-1]
            inner = np.where((inner < along[..., :-2]) & (inner <= along[..., 2:]), inner, np.inf).ravel()
            best = inner.argsort()[: 2 * dim]
            dips.append(points[:, :, 1:-1].reshape(-1, dim)[best[inner[best] < np.inf]])
        starts = land.rng.permutation(np.vstack(dips))[:128]
    if len(found) < 2:
        return np.zeros((0, dim + 1)), None
    found.sort(key=lambda well: well[0])
    groups: list[list[tuple]] = []
    for well in found:
        for group in groups:
            _, depth, x, _, own_radii, own = group[0]
            energy = depth + np.average(own, weights=(basins.between(x, well[2]) / own_radii) ** 2 + 1e-12)
            if basins.barrier(x, well[2], energy, own_radii) < BARRIER:
                group.append(well)
                break
        else:
            groups.append([well])
        if len(groups) > MOST_WELLS:
            break
    wells = np.array([[*(well[3] - center) @ basins.inverse, well[0] - found[0][0]] for well in found])
    if len(groups) < 2:
        return wells, None
    middles, extents = [], []
    for group in groups:
        ways = basins.between(group[0][3], np.array([w[3] for w in group if w[0] < group[0][0] + group[0][5].max()]))
        middles.append(land.wrapped(group[0][3] + (ways.max(0) + ways.min(0)) / 2 @ frame))
        extents.append(np.maximum(group[0][4], np.ptp(ways, axis=0) / 2**0.5))
    return wells, Apart(np.array(middles), np.array(extents))
