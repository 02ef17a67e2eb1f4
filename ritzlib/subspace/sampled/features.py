"""The network's inputs, which have no weights: functions of single coordinates, and products of those.

Both take a well's coordinates s (d, n), in which its ground state has about unit variance. An axis has:

- a `curvature` r, that of the circle which a periodic axis forms: 2π over the period in s. Otherwise it is zero;
- a `relative_variance` κ, the ground state's variance over the squared half-width of the domain. It is zero on an
  axis without walls, and 1/3 for a uniform density between two walls. Stored files call it "fullness".
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.symmetry import Symmetry
from ritzlib.numerics.tensors import like
from ritzlib.subspace.sampled.jets import Jet, Metric

FEATURES = 6  # for each axis
FREQUENCIES = 0.6, 1.2  # of the waves; a half and a whole wave span the ground state, to about ±2.6 in s
LEAST_CURVATURE = 1e-6  # stands for zero, so that one formula serves straight and periodic axes
HIGHEST_DEGREE = 64  # the highest degree on one axis that a file may ask for
DEGREES = 32  # of the polynomials or waves that a new network has for one axis


class AxisJets(NamedTuple):
    """Functions of one coordinate each, with their first and second derivatives: three times (FEATURES, d, n)."""

    value: Tensor
    first: Tensor
    second: Tensor

    def combined(self, weights: Tensor, metric: Metric) -> Jet:
        """The jet of weights @ self, for weights (m, f · d) on the first f features.

        A feature's gradient has one nonzero entry, so this is d times cheaper than `Jet.affine`.
        """
        dim = self.value.shape[1]
        value, first, second = (part[: weights.shape[1] // dim] for part in self)
        by_axis = weights.unflatten(1, (-1, dim)).permute(2, 0, 1).contiguous()
        gradient = metric.from_axes(torch.bmm(by_axis, first.transpose(0, 1)))
        return Jet(weights @ value.flatten(0, 1), gradient, weights @ second.flatten(0, 1))


class AxisFeatures:
    """For each axis: s, (s² − 1)/2 and two pairs of waves. Their sums describe a separable mode closely.

    On a periodic axis of curvature r, s becomes sin(rs)/r, s² the squared chord, and the waves become harmonics.
    Between two walls, at least half a wave and a whole one fit in. Longer ones would be nearly dependent there.
    """

    def __init__(self, curvature: np.ndarray, relative_variance: np.ndarray) -> None:
        self.r = np.maximum(curvature, LEAST_CURVATURE)[:, None]
        between_walls = np.outer([np.pi / 2, np.pi], relative_variance**0.5)
        frequencies = np.maximum(np.array(FREQUENCIES)[:, None], between_walls)
        lowest_harmonics = np.array([2, 3])[:, None, None]  # the first two features are the first harmonic
        self.frequencies = self.r * np.maximum(np.round(frequencies[..., None] / self.r), lowest_harmonics)

    def values(self, s: Tensor) -> Tensor:
        """(FEATURES, d, n)"""
        r, angles = like(self.r, s), like(self.frequencies, s) * s
        line, chord = torch.sin(r * s) / r, 2 * torch.sin(r / 2 * s) / r
        return torch.cat([line[None], (chord[None] ** 2 - 1) / 2, angles.sin(), angles.cos()])

    def jets(self, s: Tensor, metric: Metric) -> AxisJets:
        value = self.values(s)
        line, _, sines, cosines = value.split([1, 1, 2, 2])
        r, omega, scales = like(self.r, s), like(self.frequencies, s), like(metric.scales[:, None], s)
        tangent = torch.cos(r * s)[None]
        first = torch.cat([tangent, line, omega * cosines, -omega * sines])
        second = torch.cat([-(r**2) * line, tangent, -(omega**2) * sines, -(omega**2) * cosines])
        return AxisJets(value, first.mul_(scales), second.mul_(scales**2))


class Products:
    """The functions Π_i ψ_(n_i)(s_i), one for each row n of `degrees`. They turn a ground state into excited ones.

    On a periodic axis the ψ are 1, sin rs, cos rs, sin 2rs, …. On others they are Gegenbauer's orthonormal polynomials
    for unit variance, which run from Hermite's at κ = 0 to Legendre's at κ = 1/3.
    """

    def __init__(self, degrees: np.ndarray, curvature: np.ndarray, relative_variance: np.ndarray) -> None:
        self.degrees = degrees
        self.curvature, self.relative_variance = curvature[:, None], relative_variance[:, None]
        # ψ₀ = 1, so a product needs only its axes of nonzero degree. Each has as many *slots* for them as any needs.
        slots = max(1, (degrees > 0).sum(1).max())
        self.axes = np.argsort(degrees == 0, axis=1, kind="stable")[:, :slots].T  # (slots, states)
        self.rows = self.axes + degrees.shape[1] * np.take_along_axis(degrees, self.axes.T, 1).T  # in the table of ψ

    def values(self, s: Tensor) -> Tensor:
        """(states, n)"""
        return self._factors(s, orders=1)[0].prod(0)

    def jet(self, s: Tensor, metric: Metric) -> Jet:
        """By the product rule. The mixed derivatives count only if the axes are not orthogonal."""
        psi, first, second = self._factors(s, orders=3)
        slots, states, n = psi.shape
        dim = len(s)

        def times_the_others(part: Tensor, *left_out: int) -> Tensor:
            return reduce(torch.mul, (psi[slot] for slot in range(slots) if slot not in left_out), part)

        gradient, laplacian = s.new_zeros(dim * states, n), s.new_zeros(states, n)
        for slot, axis in enumerate(self.axes):
            along = times_the_others(first[slot] * like(metric.scales[axis, None], s), slot)
            gradient.index_copy_(0, like(axis * states + np.arange(states), s).long(), along)
            laplacian.addcmul_(times_the_others(second[slot], slot), like(metric.scales[axis, None] ** 2, s))
            for other in range(0 if metric.orthogonal else slot):
                mixed = times_the_others(first[slot] * first[other], slot, other)
                laplacian.addcmul_(mixed, like(2 * metric.matrix[axis, self.axes[other]][:, None], s))
        return Jet(times_the_others(psi[0], 0), metric.from_axes(gradient.view(dim, states, n)), laplacian)

    def _factors(self, s: Tensor, orders: int) -> Tensor:
        """ψ, ψ' and ψ'' in each slot, as (orders, slots, states, n)."""
        table = self._polynomials(s, orders)
        if self.curvature.any():
            table = torch.where(like(self.curvature, s) > 0, self._waves(s, orders), table)
        return table.flatten(1, 2).index_select(1, like(self.rows.ravel(), s).long()).unflatten(1, self.rows.shape)

    def _polynomials(self, s: Tensor, orders: int) -> Tensor:
        """(orders, degrees, d, n), by the recurrence b_n ψ_n = s ψ_(n−1) − b_(n−1) ψ_(n−2) and its derivatives."""
        kappa = self.relative_variance
        order = like(np.arange(orders)[:, None, None], s)
        table = [0 * order * s, (order == 0) + 0 * s]  # ψ₋₁ = 0 and ψ₀ = 1
        b = like(0, s)
        for n in range(1, self.degrees.max() + 1):
            psi = s * table[-1] + order * table[-1].roll(1, 0) - b * table[-2]
            b = like(np.sqrt(n * (1 + (n - 3) * kappa) / ((1 + (2 * n - 3) * kappa) ** 2 - kappa**2)), s)
            table.append(psi / b)
        return torch.stack(table[1:], 1)

    def _waves(self, s: Tensor, orders: int) -> Tensor:
        """(orders, degrees, d, n). Each derivative advances the phase by π/2."""
        degree, order = np.arange(self.degrees.max() + 1)[:, None, None], np.arange(orders)[:, None, None, None]
        omega, phase = self.curvature * ((degree + 1) // 2), np.pi / 2 * (1 - degree % 2 + order)
        return like(omega**order, s) * torch.addcmul(like(phase, s), like(omega, s), s).sin()


def lowest_degrees(
    count: int, curvature: np.ndarray, relative_variance: np.ndarray, quanta: np.ndarray, symmetry: Symmetry
) -> np.ndarray:
    """The degrees (count, d) of the products that should cost the least energy, among those of a `symmetry`.

    In units of its quantum, an axis's levels are taken to be n + κn(n − 1), which are those of Gegenbauer's equation,
    or on a circle the squared wave numbers.
    """
    n = np.arange(DEGREES)
    levels = []
    for r, kappa, quantum in zip(curvature, relative_variance, quanta):
        in_a_well = n * (1 + (n - 1) * kappa) * max(0, 1 - r**2)
        on_a_circle = (r * ((n + 1) // 2)) ** 2
        levels.append(quantum * np.maximum(in_a_well, on_a_circle))
    return symmetry.lowest_sums(levels, count)[1]
