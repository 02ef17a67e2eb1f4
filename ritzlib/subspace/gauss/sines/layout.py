"""Which sine units a polygon or ball gets at each level of refinement, before any training."""

import math
from typing import NamedTuple

import numpy as np
import torch

from ritzlib.problem import Ball, Polygon
from ritzlib.subspace.gauss.corners import Corner, singular_corners
from ritzlib.subspace.gauss.sines.layer import SineLayer
from ritzlib.subspace.locate.scaling import ScaledProblem

# These set the sizes of the layers. They were chosen for speed; the error bars do not rest on them.
GROWTH = {2: 1.25, 3: 1.15}  # of the band from one level to the next, by dimension: about 1.5 times the units
PAD = {2: 4.0, 3: 3.0}  # lattice points on each half axis beyond the bounding box's own Fourier lattice
PAD_GROWTH = {2: 0.75, 3: 0.4}
MARGIN = 2.5  # frequencies beyond the modes' own, in radians per half-width
CORNER_MARGIN = 8  # the same where corner terms fade, since the waves take over from them
CORNER_ORDER = 8  # the highest power of r in a corner's expansion, at level 0
FEW_CORNERS = 8  # with more, each serves a smaller neighbourhood, and its expansion is shorter
FADE = 0.012  # times band²: the spectrum of exp(−fade · r²) falls by e⁻²¹ within the band
FADED = 22  # a corner term is e⁻²² of its peak where its cut meets the domain again, as across a hole
FADED_PER_POWER = 1.5  # and more for each power of r, which moves the peak outward
FADING_MARGIN = 20  # over the cut's length: the frequencies that such a fading leaves to the waves
WIDEST_MARGIN = 40  # about 1,000 waves
ORDER_DECAY = 0.4  # the expansions shorten like this power of the number of corners
CONSTANT = math.pi / 2  # the phase of a sine without a frequency
# Rows for `radial_terms`. Times waves, they give a hole's first multipoles. With ν = 1e-9, sin(ν log r) is ν log r.
POLES = {2: [[0, 1e-9, 0], [-2, 0, CONSTANT], [-4, 0, CONSTANT]], 3: [[-1, 0, CONSTANT], [-3, 0, CONSTANT]]}


class Waves(NamedTuple):
    """Units with one multiplier. A unit's grade runs from 0 for the coarsest of its kind to 1 for the finest."""

    frequencies: np.ndarray
    phases: np.ndarray
    grades: np.ndarray


class Layout:
    """The layers for the `count` lowest modes. Without `corner_terms`, a polygon gets plain waves alone."""

    def __init__(self, problem: ScaledProblem, count: int, corner_terms: bool) -> None:
        self.problem, self.count = problem, count
        self.dim, self.half_widths = problem.domain.dim, problem.domain.half_widths
        self.hole = problem.domain.hole if isinstance(problem.domain, Ball) else None
        self.corners: list[Corner] = []
        if isinstance(problem.domain, Polygon) and corner_terms:
            self.corners = singular_corners(problem.domain, problem.dirichlet)
        self.base, self.own_energy = self._own_frequencies()
        margins = [np.clip(FADING_MARGIN / corner.free, CORNER_MARGIN, WIDEST_MARGIN) for corner in self.corners]
        self.margin = max(margins, default=MARGIN)

    def band(self, level: int) -> np.ndarray:
        """The highest frequency (d,) on each axis."""
        widest = (self.base * self.half_widths).max()
        added = (widest + self.margin) * GROWTH[self.dim] ** level - widest
        # Beyond the first margin all axes gain alike, since across a thin shape the modes are nearly polynomials.
        return self.base + MARGIN / self.half_widths + (added - MARGIN) / self.half_widths.max()

    def layer(self, level: int, width: int) -> tuple[SineLayer, np.ndarray]:
        """The `width` units of lowest grade, and the band (d,) that they fill."""
        band = self.band(level)
        terms, carried = self._corner_terms(level)
        radial = self._radial_terms()
        groups = [self._waves(band, PAD[self.dim] + level * PAD_GROWTH[self.dim]), *carried]
        groups += [self._waves(band / 2, PAD[self.dim] / 2 + level / 4)] * len(radial)
        frequencies, phases, grades = (np.concatenate(column) for column in zip(*groups))
        family = np.repeat(np.arange(len(groups)) - 1, [len(group.phases) for group in groups])
        kept = np.sort(grades.argsort(kind="stable")[:width])
        plain = int((family[kept] < 0).sum())
        window = self.problem.window
        place = dict(origin=window.origin.tolist(), axes=window.axes.tolist(), hole=self.hole, dirichlet=[])
        sizes = dict(units=len(kept), plain=plain, count=self.count, level=level)
        net = SineLayer(self.problem.original.domain, **place, **sizes, corners=terms, radial=radial)
        net.frequencies.data = torch.from_numpy(frequencies[kept])
        net.phases.data = torch.from_numpy(phases[kept])
        net.family = torch.from_numpy(family[kept[plain:]])
        return net, band * (grades[kept].max() if len(kept) < len(grades) else 1)

    def _own_frequencies(self) -> tuple[np.ndarray, float]:
        """The frequencies (d,) and energy that the modes would reach in the bounding box, shrunk to the same volume."""
        stiffness = self.problem.matrix.diagonal()
        filled = (math.exp(self.problem.domain.log_volume) / (2 * self.half_widths).prod()) ** (1 / self.dim)
        lowest = stiffness * (math.pi / (2 * self.half_widths * filled)) ** 2
        excitations = np.zeros(1)
        for energy in lowest:
            on_axis = energy * (np.arange(1, self.count + 1) ** 2 - 1)
            excitations = np.sort(np.add.outer(excitations, on_axis).ravel())[: self.count]
        return np.sqrt((excitations[-1] + lowest) / stiffness), excitations[-1] + lowest.sum()

    def _waves(self, band: np.ndarray, pad: float) -> Waves:
        """A sine and a cosine for each point of half a lattice, within the ellipsoid `band`.

        The lattice is finer than the bounding box's Fourier lattice, since the modes are not periodic on that box.
        """
        counts = band * self.half_widths / math.pi + pad
        axes = [np.arange(-int(count), int(count) + 1) / count for count in counts]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, self.dim)
        points = points[len(points) // 2 :]  # the origin, then one of each pair ±ω
        points = points[np.linalg.norm(points, axis=1) <= 1]
        phases = np.r_[np.full(len(points), math.pi / 2), np.zeros(len(points) - 1)]
        points = np.vstack([points, points[1:]])
        return Waves(points * band, phases, np.linalg.norm(points, axis=1))

    def _radial_terms(self) -> list[list[float]]:
        """A hole's poles, and the slowest wave in log r that fits between the walls: the profile of a thin shell."""
        if not self.hole:
            return []
        outer, inner = self.problem.dirichlet
        if not (outer or inner):
            return POLES[self.dim]
        phase_across = math.pi if outer and inner else math.pi / 2
        return [*POLES[self.dim], [0, phase_across / math.log(self.hole), 0 if outer else math.pi / 2]]

    def _corner_terms(self, level: int) -> tuple[list[list[float]], list[Waves]]:
        """The terms r^(ν + 2j) sin νθ of each corner, as rows for `corner_terms`, and the waves that each carries.

        For the Laplacian these are the whole expansion. A Robin wall or a variable coefficient adds others, which the
        strongest terms supply by carrying slow waves.
        """
        problem = self.problem
        order = (CORNER_ORDER + level) * (FEW_CORNERS / max(len(self.corners), FEW_CORNERS)) ** ORDER_DECAY
        laplacian = not any(c.function for c in problem.coefficients) and not problem.alpha.any()
        constant = Waves(np.zeros((1, self.dim)), np.full(1, CONSTANT), np.zeros(1))
        slow = constant if laplacian else self._waves(self.band(level) / 8, 1 + level / 4)
        least_fade = FADE * self.band(0).min() ** 2  # or the waves would have to cancel high powers of r far away
        terms, carried = [], []
        for corner in self.corners:
            for nu in corner.exponents(order):
                for power in np.arange(nu, order + 1e-9, 2):
                    fade = max(least_fade, (FADED + FADED_PER_POWER * power) / corner.free**2)
                    terms.append([*corner.at.tolist(), corner.cut, power, fade, nu, corner.phase(nu)])
                    waves = slow if power == nu and nu < order / 3 else constant
                    carried.append(waves._replace(grades=np.maximum(waves.grades, power / order)))
        return terms, carried
