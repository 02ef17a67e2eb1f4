"""The bottom of a spectrum with its uncertainty, and the two ways in which separation combines spectra."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ritzlib.numerics.sums import lowest_sums

EPS = float(np.finfo(float).eps)
FORMULA_ROUNDING = 16 * EPS  # of a closed form, relative to its value


class Levels(NamedTuple):
    """Ascending `values` (m,) with multiplicity, none skipped, and their absolute uncertainties `trust` (m,).

    States at or above the `ceiling` are not bound, or too weakly to be asked for, and are left out.
    """

    values: np.ndarray
    trust: np.ndarray
    ceiling: float = math.inf

    def lowest(self, count: int) -> "Levels":
        """Sorted, and cut to at most `count` values below the ceiling."""
        order = np.argsort(self.values, kind="stable")[:count]
        kept = order[self.values[order] < self.ceiling]
        return Levels(self.values[kept], self.trust[kept], self.ceiling)

    def times(self, factor: float) -> "Levels":
        """Those of the operator times a positive factor."""
        return Levels(factor * self.values, factor * self.trust, factor * self.ceiling)

    def scale(self, k: int) -> float:
        """max(|λ₁|, |λ_k|), or the first nonzero gap where that is larger."""
        gaps = np.diff(self.values)
        nonzero = gaps[gaps > self.trust[1:] + self.trust[:-1]]
        return float(max(abs(self.values[0]), abs(self.values[k - 1]), *nonzero[:1]))


def closed_form(values: ArrayLike, ceiling: float = math.inf, rounding: float = FORMULA_ROUNDING) -> Levels:
    """Values that are right to a relative `rounding`."""
    array = np.asarray(values, dtype=float)
    return Levels(array, rounding * abs(array), ceiling).lowest(len(array))


def sums(axes: Sequence[Levels], count: int) -> Levels:
    """The lowest sums of one level from each axis. Each axis must give `count` levels, or all below its ceiling."""
    values, indices = lowest_sums([axis.values for axis in axes], count)
    trust = np.sum([axis.trust[n] for axis, n in zip(axes, indices.T)], axis=0)
    # The continuum begins where one axis is free and the others are in their ground states.
    ceiling = values[0] + min(axis.ceiling - axis.values[0] for axis in axes)
    return Levels(values, trust, ceiling).lowest(count)


def union(sectors: Iterable[tuple[Levels, int]], count: int) -> Levels:
    """The lowest levels of sectors, each given with its multiplicity. Their ground levels must ascend."""
    total = closed_form([])
    for sector, copies in sectors:
        if len(sector.values) == 0 or (len(total.values) == count and sector.values[0] > total.values[-1]):
            break
        values = np.r_[total.values, np.repeat(sector.values, copies)]
        trust = np.r_[total.trust, np.repeat(sector.trust, copies)]
        total = Levels(values, trust, sector.ceiling).lowest(count)
    return total
