"""Exchange symmetry: the projection P f(x) = Σ_g χ(g) f(gx), over the permutations g of identical particles.

χ(g) is the sign of g for fermions, and one for bosons. P is a projection up to a factor, the number of permutations.
If H commutes with every g, then H P f = P H f. So f and H f are both evaluated at the permuted points gx, and added
with signs. Notebook 13 derives this.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from ritzlib.numerics.sums import lowest_occupations, lowest_sums

OVERLAPPING = 2  # widths; at this distance, two equal Gaussian orbitals overlap by 0.6
NESTED = 8  # of two particles in one place, one that is this many times narrower sits in a well of its own


@dataclass(frozen=True)
class Symmetry:
    """The permutations within each of the `groups` of identical particles, on `dim` axes. Without groups, P f = f.

    A group is an array (particles, axes of one particle) of ascending axes of x. An exchange multiplies P f by `sign`.

    >>> pair = Symmetry(2, [np.array([[0], [1]])], sign=-1)
    >>> pair.project(x[:, 0] for x in pair.images(torch.tensor([[5.0, 3.0]])))
    tensor([2.])
    """

    dim: int
    groups: Sequence[np.ndarray] = ()
    sign: int = 1

    def __len__(self) -> int:
        return math.prod(math.factorial(len(group)) for group in self.groups)

    @cached_property
    def orders(self) -> np.ndarray:
        """(permutations, d): gx is ``x[:, order]``. The identity comes first."""
        orders = np.tile(np.arange(self.dim), (len(self), 1))
        for order, permuted_groups in zip(orders, product(*map(permutations, self.groups))):
            for group, permuted in zip(self.groups, permuted_groups):
                order[group] = permuted
        return orders

    @cached_property
    def signs(self) -> list[int]:
        """χ(g) for each of the `orders`: the `sign` to the number of pairs of particles that it puts out of order."""
        pairs = [pair for group in self.groups for pair in combinations(group[:, 0], 2)]
        return [self.sign ** sum(bool(order[i] > order[j]) for i, j in pairs) for order in self.orders]

    def images(self, x: Any) -> list[Any]:
        """The permuted points gx, each (n, d), for an array or a tensor x."""
        return [x, *(x[:, order] for order in self.orders[1:])]

    def project(self, values: Iterable[Tensor]) -> Tensor:
        """P f, from the `values` of f at the `images`."""
        return reduce(torch.add, (value if sign > 0 else -value for sign, value in zip(self.signs, values)))

    def without_signs(self) -> "Symmetry":
        """The same permutations for bosons."""
        return replace(self, sign=1)

    def within_well(self, center: np.ndarray, axes: np.ndarray, reach: float = OVERLAPPING) -> "Symmetry":
        """The exchanges among particles that share their orbitals, in a Gaussian with `center` (d,) and `axes` (d, d).

        Those are linked by pairs that lie within `reach` widths on every axis, and are not `NESTED`. Two fermions that
        sit in different places, as at two distant nuclei, may each be in their own lowest orbital.
        """
        widths = np.linalg.norm(axes, axis=0)
        groups = []
        for group in self.groups:
            wider = np.maximum(widths[group], widths[group][:, None])  # (particles, particles, axes of one)
            narrower = np.minimum(widths[group], widths[group][:, None])
            is_near = abs(center[group] - center[group][:, None]) < reach * wider
            count, labels = connected_components((is_near & (wider < NESTED * narrower)).all(2))
            groups += [group[labels == label] for label in range(count)]
        return replace(self, groups=[group for group in groups if len(group) > 1])

    def lowest_sums(self, levels: Sequence[np.ndarray], k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `sums.lowest_sums`, but products that differ by a permutation count once, and those with P f = 0 not.

        An *orbital* is a product over one particle's axes. A group's particles take orbitals in ascending order, and
        no two fermions take the same one, so there must be enough. The first particle's levels stand for the group's.
        """
        in_groups = [axis for group in self.groups for axis in group.ravel()]
        axes = [axis for axis in range(self.dim) if axis not in in_groups]
        energies = [levels[axis] for axis in axes]  # for each free axis, and then for each group
        indices = [np.arange(len(levels[axis]))[:, None] for axis in axes]
        for group in self.groups:
            orbital_energies, orbitals = lowest_sums([levels[axis] for axis in group[0]], k + len(group))
            sums, occupied = lowest_occupations(orbital_energies, len(group), k, exclusive=self.sign < 0)
            energies.append(sums)
            indices.append(orbitals[occupied].reshape(len(sums), -1))
        sums, choices = lowest_sums(energies, k)
        chosen = np.hstack([rows[choice] for rows, choice in zip(indices, choices.T)])
        return sums, chosen[:, np.argsort(axes + in_groups)]
