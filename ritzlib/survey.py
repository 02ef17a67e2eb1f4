"""Find where the modes live from values of the coefficients alone, on scales from 1e-15 to 1e15.

Along a line, the WKB rule ∫ √((Eρ − w)/A) = π(n + ½) gives rough levels, and beyond the last turning point a mode
decays like exp(−∫ √((w − Eρ)/A)). Lines through the well give the window; rays from it find what lines miss.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
import torch

from .domains import Ball, Box, Domain, Space
from .polygon import Polygon
from .problem import Problem
from .window import Cores, Window

RADII = np.geomspace(1e-15, 1e15, 1400)
HUGE = 1e100


class Landscape:
    """V = w/ρ, which may be NaN far out, where a formula overflows or the domain has ended."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.domain, self.rng = problem, problem.domain, np.random.default_rng(0)

    def values(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V and the local factor of A/ρ, at points (..., d)."""
        points = x.reshape(-1, x.shape[-1])
        inside, found = np.flatnonzero(self.domain.contains(points)), np.full((3, len(points)), np.nan)
        for start in range(0, len(inside), 2**14):
            rows = inside[start : start + 2**14]
            found[:, rows] = [c.unchecked(torch.from_numpy(points[rows])).numpy() for c in self.problem.coefficients]
        w, a, rho = found.reshape(3, *x.shape[:-1])
        return (w / rho).clip(-HUGE, HUGE), (a / rho).clip(1 / HUGE, HUGE)

    def rays(self, center: np.ndarray, directions: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V along rays, and the radius of the barrier on those along which it falls away. Beyond that, V is held."""
        V = self.values(center + directions[:, None] * radii[:, None])[0]
        if self.domain.sides:
            return np.nan_to_num(V, nan=HUGE), np.full(len(V), np.inf)
        index = np.arange(len(radii))
        V = np.nan_to_num(np.take_along_axis(V, np.maximum.accumulate(index * ~np.isnan(V), 1), 1), nan=HUGE)
        top = V.argmax(1)[:, None]
        barrier, bottom = V.max(1), np.where(index <= top, V, np.inf).min(1)
        falls = (V[:, -1] <= bottom + 1e-9 * (barrier - bottom)) & (V[:, -1] < barrier)
        return np.where(falls[:, None] & (index > top), barrier[:, None], V), np.where(falls, radii[top[:, 0]], np.inf)

    def directions(self) -> np.ndarray:
        dim = self.domain.dim
        random = self.rng.normal(size=(0 if dim == 1 else 256 if dim <= 3 else 96, dim))
        return np.vstack([np.eye(dim), -np.eye(dim), random / np.linalg.norm(random, axis=1, keepdims=True)])

    def descend(self, x: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Local minima and their values, by Rprop along the rows of `steps`."""
        size, before = np.full(x.shape, 0.3), np.zeros(x.shape)
        probes = 1e-3 * np.vstack([0 * steps[0], steps])
        for _ in range(60):
            V = self.values(x[:, None] + probes)[0]
            slope = np.sign(np.nan_to_num(V[:, 1:] - V[:, :1]))
            size, before = size * np.where(slope * before < 0, 0.5, 1.2), slope
            moved = x - (size * slope) @ steps
            x = np.where(self.domain.contains(moved)[:, None], moved, x)
        return x, np.nan_to_num(self.values(x)[0], nan=HUGE)

    def normal_modes(self, center: np.ndarray, frame: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Turn the frame so that the Hessian of V, averaged over the ground state, is diagonal."""
        dim = len(center)
        nodes = math.sqrt(dim) * np.linalg.qr(self.rng.normal(size=(dim, dim)))[0] * spread @ frame
        h = 0.03 * spread
        steps, H = h[:, None] * frame, np.zeros((dim, dim))
        for node in center + np.vstack([nodes, -nodes]):
            V = self.values(node + steps[:, None] + steps)[0]
            single = self.values(node + np.vstack([0 * steps[0], steps]))[0]
            H += (V - single[1:] - single[1:, None] + single[0]) / np.outer(h, h)
        coupling = abs(H - np.diag(H.diagonal())).max()
        if not np.isfinite(H).all() or coupling <= 1e-3 * np.median(abs(H.diagonal())):
            return frame
        return np.linalg.eigh(H)[1].T @ frame


class Line:
    """The one-dimensional problem along center + t · direction, whose diffusion is `stiffness`.

    Beyond the `horizon` it sees no dips: a valley that the line crosses at a shallow angle would pass for a wide well.
    """

    def __init__(
        self, land: Landscape, center: np.ndarray, direction: np.ndarray, stiffness: float, horizon: float
    ) -> None:
        size = 2 * land.domain.half_widths.max()
        radii = RADII if size == np.inf else np.union1d(RADII[size > RADII], np.linspace(0, size, 2001)[1:])
        back, forth = V = land.rays(center, np.stack([-direction, direction]), radii)[0]
        V[:, radii > horizon] = np.maximum.accumulate(V[:, radii > horizon], 1)
        self.t, self.V = np.r_[-radii[::-1], radii], np.r_[back[::-1], forth]
        a = np.nan_to_num(land.values(center + self.t[:, None] * direction)[1], nan=1)
        self.path = np.gradient(self.t) / np.sqrt(stiffness * a)
        self.bottom, self.top = self.V.min(), min(back[-1], forth[-1]) if size == np.inf else np.inf
        self.ground = self.level(0)

    def action(self, energy: float) -> float:
        return float(self.path @ np.sqrt((energy - self.V).clip(0)))

    def level(self, n: float, action: Callable[[float], float] | None = None) -> float:
        low, high = np.arcsinh(np.array([self.bottom, min(self.top, HUGE)]) * HUGE)  # bisect through all magnitudes
        for _ in range(50):
            phase = (action or self.action)(math.sinh(middle := (low + high) / 2) / HUGE)
            low, high = (middle, high) if phase < math.pi * (n + 0.5) else (low, middle)
        return math.sinh(low) / HUGE

    def bound(self, energy: float) -> float:
        """An energy no higher than this one, at which modes still decay."""
        if self.top == np.inf:
            return energy
        binds = self.action(self.top) > math.pi / 2 and self.top - self.ground > 1e-9 * abs(self.ground)
        depth = self.top - (self.ground if binds else self.bottom)
        return min(energy, self.top - 0.01 * depth)

    def peak(self) -> tuple[float, float]:
        """The ground state's mean and width."""
        weights = self.path * np.sqrt((self.bound(self.ground) - self.V).clip(0))
        if not weights.any() or weights[[0, -1]].any() and self.top < np.inf:
            return 0.0, 1.0
        mean = weights @ self.t / weights.sum()
        cell = np.gradient(self.t)[weights.argmax()]
        return mean, max(cell, math.sqrt(2 * weights @ (self.t - mean) ** 2 / weights.sum()))

    def cores(self) -> tuple[np.ndarray, float]:
        """The middles of the intervals that the deepest well's ground energy allows, and that well's radius."""

        def deepest(energy: float) -> np.ndarray:
            labels = (energy <= self.V).cumsum()
            return labels == labels[self.V.argmin()]

        ground = self.bound(self.level(0, lambda E: self.path * deepest(E) @ np.sqrt((E - self.V).clip(0))))
        ends = np.flatnonzero(np.diff(np.r_[False, ground > self.V, False])).reshape(-1, 2).clip(max=len(self.t) - 1)
        return self.t[ends].mean(1), np.ptp(self.t[deepest(ground)]) / 2 if len(ends) else HUGE

    def extent(self, energy: float, decay: float) -> tuple[float, float]:
        """Where a mode of this energy has fallen to exp(−decay)."""
        energy = self.bound(energy)
        allowed, rate = np.flatnonzero(energy > self.V), self.path * np.sqrt((self.V - energy).clip(0))
        if not len(allowed):
            return -8.0, 8.0
        left, right = slice(allowed[0], None, -1), slice(allowed[-1], None)
        lower, upper = (float(np.interp(decay, rate[side].cumsum(), self.t[side])) for side in (left, right))
        return lower, upper


def survey(problem: Problem, k: int, decay: float, rotate: bool = True) -> Window:
    """A window at whose artificial walls the lowest k modes should have fallen to exp(−decay)."""
    domain = problem.domain
    if not isinstance(domain, Space) and problem.potential.function is None:
        return Window.whole(problem)
    with np.errstate(all="ignore"):
        window = _around_the_well(Landscape(problem), k, decay, rotate)
    if isinstance(domain, Box):
        kept = (problem.periodic | (problem.alpha < 0)).reshape(-1, 2)  # a Robin wall with α < 0 binds modes of its own
        lower, upper = np.where(kept[:, 0], -np.inf, window.lower), np.where(kept[:, 1], np.inf, window.upper)
        lower, upper = np.maximum(lower, domain.lower - window.center), np.minimum(upper, domain.upper - window.center)
        return window.between(domain, lower, upper)
    if isinstance(domain, Space) or _fits(window, domain) and problem.alpha.min() >= 0:
        return window
    return Window.whole(problem, window.cores)


def _fits(window: Window, domain: Domain) -> bool:
    """Whether the window lies within a polygon or a ball. In high dimension no mode comes near its corners."""
    if isinstance(domain, Polygon):
        return domain.region.covers(shapely.box(*window.center + window.lower, *window.center + window.upper))
    assert isinstance(domain, Ball)
    farthest = min(domain.dim, 3) ** 0.5 * np.maximum(-window.lower, window.upper).max()
    offset = np.linalg.norm(window.center - domain.center)
    return bool(offset + farthest <= domain.radius and (not domain.hole or offset - farthest >= domain.inner_radius))


def _around_the_well(land: Landscape, k: int, decay: float, rotate: bool) -> Window:
    domain, A, dim = land.domain, land.problem.matrix, land.domain.dim
    frame, stiffness, directions = np.eye(dim), A.diagonal(), land.directions()
    if isinstance(domain, Space):  # in this frame the diffusion is the same in every direction
        frame, stiffness = np.linalg.cholesky(A / A.max()).T, np.full(dim, A.max())
    radii = RADII[:: 1 if dim <= 3 else 4]
    V, _ = land.rays(domain.center, directions @ frame, radii)
    ray, index = np.unravel_index(V.argmin(), V.shape)
    center = domain.center + (index < len(radii) - 1) * radii[index] * directions[ray] @ frame
    first, first_depth = center, V.min()
    if np.ptp(V) == 0 and V.min() == HUGE:
        land.problem.potential(torch.from_numpy(center[None]))  # nowhere finite: let the coefficient say so

    horizon, turns = math.inf, dim > 1 and rotate and isinstance(domain, Space)
    for attempt in range(2):
        for sweep in range(4):
            lines, spread = [], np.ones(dim)
            for i in range(dim):
                lines.append(Line(land, center, frame[i], stiffness[i], horizon))
                shift, spread[i] = lines[i].peak()
                center = center + (sweep < 3) * shift * frame[i]
            if sweep in (0, 1) and turns:
                turned = land.normal_modes(center, frame, spread)
                frame, horizon = turned, horizon if turned is frame else 20 * spread.max()
        zero_point = max(line.ground - line.bottom for line in lines)
        steps, radii = spread[:, None] * frame, np.geomspace(0.05, 1e6, 600 if dim <= 3 else 200)
        V, barriers = land.rays(center, directions @ steps, radii)
        reach = 0.7 * barriers.min()
        # Other wells: go downhill from the lowest dips on the rays, and from points at several distances.
        dips = np.where((V[:, 1:-1] < V[:, :-2]) & (V[:, 1:-1] <= V[:, 2:]) & (radii[1:-1] > 3), V[:, 1:-1], np.inf)
        best = dips.min(1).argsort()[:24]
        starts = np.vstack([directions[best] * radii[1 + dips[best].argmin(1), None], np.zeros((1, dim))])
        starts = np.vstack([starts, directions[-24:] * np.geomspace(2, 40, len(directions[-24:]))[:, None]])
        starts = starts[domain.contains(center + starts @ steps) & (np.linalg.norm(starts, axis=1) < reach)]
        minima, depths = land.descend(center + starts @ steps, steps) if len(starts) else (center[None], V[:1, 0])
        if first_depth < depths.min() - zero_point:  # the lines have led away, along a valley
            minima, depths = np.vstack([minima, first]), np.r_[depths, first_depth]
        z = (minima - center) @ np.linalg.inv(frame)
        depths[np.linalg.norm(z / spread, axis=1) > reach] = HUGE
        if attempt or depths.min() > min(line.bottom for line in lines) - 2 * zero_point:
            break
        center = minima[depths.argmin()]

    excitations = np.zeros(1)
    for line in lines:
        known = sorted({0, 1, k // 4, k // 2, k})
        levels = np.interp(np.arange(k), known, [line.level(n) for n in known])
        excitations = np.sort(np.add.outer(excitations, levels - line.ground).ravel())[:k]
    lower, upper = np.transpose([line.extent(line.ground + excitations[-1], decay) for line in lines])

    rise = depths - depths.min()
    low = (rise <= excitations[-1] + min(2 * zero_point, max(line.level(1) - line.ground for line in lines))) & (
        depths < HUGE
    )
    threshold = min(V[:, -1].min(), *(line.top for line in lines)) if isinstance(domain, Space) else math.inf
    low &= depths < threshold
    margin = np.minimum(-lower, upper)
    for well in z[low]:
        if (well < 0.6 * lower).any() or (well > 0.6 * upper).any():
            lower, upper = np.minimum(lower, well - margin), np.maximum(upper, well + margin)
    ones = np.ones(dim)
    window = Window(Box(-ones, ones), center, frame, lower, upper, np.ones(2 * dim, dtype=bool), spread)
    cores = _cores(land, lines, center, frame, z[low], z[depths.argmin()], zero_point)
    wells = np.c_[z, rise][low]
    return replace(window, wells=wells, threshold=float(threshold), reach=float(max(reach, 1)), cores=cores)


def _cores(
    land: Landscape,
    lines: list[Line],
    center: np.ndarray,
    frame: np.ndarray,
    minima: np.ndarray,
    deepest: np.ndarray,
    zero_point: float,
) -> Cores:
    """The wells on the lines, and those of the `minima`, given in z, that are more than a point in a level valley."""
    middles, halves = zip(*(line.cores() for line in lines))
    radii = np.array(halves)[:, None] * frame
    V = land.values((center + minima @ frame)[:, None] + np.vstack([0 * center, radii, -radii]))[0]
    z = [minima[~(V[:, 1:] < V[:, :1] + 0.01 * zero_point).any(1)]]
    z += [np.where(np.arange(len(lines)) == i, along[:, None], deepest) for i, along in enumerate(middles)]
    return Cores(center + np.vstack([*z, deepest[None][: not any(map(len, z))]]) @ frame, radii)
