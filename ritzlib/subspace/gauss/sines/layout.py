"""Which sine units a polygon or ball gets at each level of refinement, before any training."""

import math
from typing import NamedTuple

import numpy as np
import torch

from ritzlib.numerics.sums import lowest_sums
from ritzlib.subspace.gauss.quadrature import grid
from ritzlib.subspace.gauss.sines.layer import SineLayer
from ritzlib.subspace.gauss.sines.rules import tile
from ritzlib.subspace.locate.scaling import ScaledProblem

# These set the sizes of the layers. They were chosen for speed; the error bars do not rest on them.
GROWTH = {2: 1.25, 3: 1.15}  # of the band from one level to the next, by dimension: about 1.5 times the units
PADDING = {2: 4.0, 3: 3.0}  # lattice points on each half axis beyond the bounding box's own Fourier lattice
PADDING_GROWTH = {2: 0.75, 3: 0.4}  # more of them at each level
MARGIN = 2.5  # frequencies beyond the modes' own, in radians per half-width
SLOW_PADDING_GROWTH = 0.25  # as above, for the slow waves that a multiplier carries
SLOW_BAND = 1 / 8  # of the band, for those of a corner term; a hole's get half the band and half the padding

# A corner term is r^p exp(−damping · r²) sin(νθ + phase). The damping hides θ's branch cut, and the waves take over.
CORNER_ORDER = 8  # the highest power p at level 0; each level adds one
STRONG_SHARE = 1 / 3  # of that order: the terms with lower exponents ν carry slow waves
FEW_CORNERS = 8  # with more, each serves a smaller neighbourhood, and its expansion is shorter
ORDER_DECAY = 0.4  # the expansions shorten like this power of the number of corners
LEAST_DAMPING = 0.012  # times band²: the spectrum of exp(−damping · r²) falls by e⁻²¹ within the band
CUT_DECAY = 22  # a term is e⁻²² of its peak where its branch cut meets the domain again, as across a hole
CUT_DECAY_PER_POWER = 1.5  # and more for each power of r, which moves the peak outward
CUT_MARGIN = 20  # over the cut's length: the frequencies that such a damping leaves to the waves
CORNER_MARGINS = 8, 40  # the least and the most of those; the latter makes about 1,000 waves

CONSTANT = math.pi / 2  # the phase of a sine without a frequency
# Rows for `radial_terms`. Times waves, they give a hole's first multipoles. With ν = 1e-9, sin(ν log r) is ν log r.
POLES = {2: [[0, 1e-9, 0], [-2, 0, CONSTANT], [-4, 0, CONSTANT]], 3: [[-1, 0, CONSTANT], [-3, 0, CONSTANT]]}


class Waves(NamedTuple):
    """Units with one multiplier. `fineness` runs from 0 for the slowest unit of a kind to 1 for the fastest."""

    frequencies: np.ndarray
    phases: np.ndarray
    fineness: np.ndarray


class Layout:
    """The layers for the `count` lowest modes. Without `corner_terms`, a polygon gets plain waves alone."""

    def __init__(self, problem: ScaledProblem, count: int, corner_terms: bool) -> None:
        self.problem, self.count = problem, count
        self.dim, self.half_widths = problem.domain.dim, problem.domain.half_widths
        self.tiling = tile(problem.domain, problem.dirichlet, corner_terms)
        self.mode_frequencies, self.mode_energy = self._highest_mode()
        margins = [np.clip(CUT_MARGIN / corner.cut_length, *CORNER_MARGINS) for corner in self.tiling.corners]
        self.margin = max(margins, default=MARGIN)

    def band(self, level: int) -> np.ndarray:
        """The highest frequency (d,) on each axis."""
        widest = (self.mode_frequencies * self.half_widths).max()
        added = (widest + self.margin) * GROWTH[self.dim] ** level - widest
        # Beyond the first margin all axes gain alike, since across a thin shape the modes are nearly polynomials.
        return self.mode_frequencies + MARGIN / self.half_widths + (added - MARGIN) / self.half_widths.max()

    def layer(self, level: int, width: int) -> tuple[SineLayer, np.ndarray]:
        """A level's units, but no more than the `width` least fine ones, and the band (d,) that they fill."""
        band = self.band(level)
        corners, corner_waves = self._corner_terms(level)
        radial = self._radial_terms()
        plain_waves = self._waves(band, PADDING[self.dim] + level * PADDING_GROWTH[self.dim])
        radial_waves = self._waves(band / 2, PADDING[self.dim] / 2 + level * SLOW_PADDING_GROWTH)
        groups = [plain_waves, *corner_waves, *[radial_waves] * len(radial)]
        frequencies, phases, fineness = (np.concatenate(column) for column in zip(*groups))
        multiplier = np.repeat(np.arange(len(groups)) - 1, [len(group.phases) for group in groups])  # −1 for none
        kept = np.sort(fineness.argsort(kind="stable")[:width])
        plain = int((multiplier[kept] < 0).sum())

        truncated = self.problem.truncated
        place = dict(
            origin=truncated.origin.tolist(), axes=truncated.axes.tolist(), hole=self.tiling.hole, dirichlet=[]
        )
        sizes = dict(units=len(kept), plain=plain, count=self.count, level=level)
        layer = SineLayer(self.problem.original.domain, **place, **sizes, corners=corners, radial=radial)
        layer.frequencies.data = torch.from_numpy(frequencies[kept])
        layer.phases.data = torch.from_numpy(phases[kept])
        layer.family = torch.from_numpy(multiplier[kept[plain:]])
        return layer, band * (fineness[kept].max() if len(kept) < len(fineness) else 1)

    def _highest_mode(self) -> tuple[np.ndarray, float]:
        """The frequencies (d,) and energy that the modes would reach in the bounding box, shrunk to the same volume."""
        stiffness = self.problem.matrix.diagonal()
        shrinking = (math.exp(self.problem.domain.log_volume) / (2 * self.half_widths).prod()) ** (1 / self.dim)
        lowest = stiffness * (math.pi / (2 * self.half_widths * shrinking)) ** 2
        excitations, _ = lowest_sums(np.outer(lowest, np.arange(1, self.count + 1) ** 2 - 1), self.count)
        excitation = excitations[-1]
        return np.sqrt((excitation + lowest) / stiffness), excitation + lowest.sum()

    def _waves(self, band: np.ndarray, padding: float) -> Waves:
        """A sine and a cosine for each point of half a lattice, within the ellipsoid `band`.

        The lattice is finer than the bounding box's Fourier lattice, since the modes are not periodic on that box.
        """
        counts = band * self.half_widths / math.pi + padding
        points = grid([np.arange(-int(count), int(count) + 1) / count for count in counts])
        points = points[len(points) // 2 :]  # the origin, then one of each pair ±ω
        points = points[np.linalg.norm(points, axis=1) <= 1]
        phases = np.r_[np.full(len(points), math.pi / 2), np.zeros(len(points) - 1)]
        points = np.vstack([points, points[1:]])
        return Waves(points * band, phases, np.linalg.norm(points, axis=1))

    def _radial_terms(self) -> list[list[float]]:
        """A hole's poles, and the slowest wave in log r that fits between the walls: the profile of a thin shell."""
        hole = self.tiling.hole
        if not hole:
            return []
        outer, inner = self.problem.dirichlet
        if not (outer or inner):
            return POLES[self.dim]
        phase_across = math.pi if outer and inner else math.pi / 2
        return [*POLES[self.dim], [0, phase_across / math.log(hole), 0 if outer else math.pi / 2]]

    def _corner_terms(self, level: int) -> tuple[list[list[float]], list[Waves]]:
        """The terms r^(ν + 2j) sin νθ of each corner, as rows for `corner_terms`, and the waves that each carries.

        For the Laplacian these are the whole expansion. A Robin wall or a variable coefficient adds others, which the
        strongest terms supply by carrying slow waves.
        """
        corners = self.tiling.corners
        order = (CORNER_ORDER + level) * (FEW_CORNERS / max(len(corners), FEW_CORNERS)) ** ORDER_DECAY
        is_laplacian = not any(c.function for c in self.problem.coefficients) and not self.problem.alpha.any()
        constant = Waves(np.zeros((1, self.dim)), np.full(1, CONSTANT), np.zeros(1))
        slow = constant if is_laplacian else self._waves(SLOW_BAND * self.band(level), 1 + level * SLOW_PADDING_GROWTH)
        least_damping = LEAST_DAMPING * self.band(0).min() ** 2  # or the waves must cancel high powers of r far away
        terms, carried = [], []
        for corner in corners:
            for nu in corner.exponents(order):
                for power in np.arange(nu, order + 1e-9, 2):  # up to the order itself
                    damping = max(least_damping, (CUT_DECAY + CUT_DECAY_PER_POWER * power) / corner.cut_length**2)
                    terms.append([*corner.at.tolist(), corner.cut, power, damping, nu, corner.phase(nu)])
                    waves = slow if power == nu and nu < STRONG_SHARE * order else constant
                    carried.append(waves._replace(fineness=np.maximum(waves.fineness, power / order)))
        return terms, carried
