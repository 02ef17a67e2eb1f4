"""The configurations of several particles."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.symmetry import Symmetry
from ritzlib.numerics.tensors import like
from ritzlib.problem.domain import MAX_DIM
from ritzlib.problem.space import Space

MAX_CENTER_DISTANCES = 1000  # each is an input of the network, with a gradient at every point
MAX_PERMUTATIONS = 48  # each costs one pass through the network


class Particles(Space):
    """All of R^(n·dim), read as ``x.reshape(-1, n, dim)``: the positions of n particles.

    The network also sees the distances between the particles, and from each particle to each centre, so it can form
    the cusps of a Coulomb potential. On a line it sees only those between fermions of one group, so elsewhere the
    potential should be smooth there. The attribute `dim` is n·dim, as for any domain, and `particle_dim` is dim.

    Parameters
    ----------
    n : int
        The number of particles, with n·dim ≤ 100.
    dim : int, default 3
        The dimension of the space in which each moves.
    centers : array_like (m, dim), default ()
        Fixed points, such as nuclei, with n·m ≤ 1000. If dim is 1, a list of numbers will do.
    statistics : str, default "distinguishable"
        With ``"bosons"`` the modes are symmetric under an exchange within a group, and with ``"fermions"``
        antisymmetric. The coefficients must not change under that exchange. Electrons are fermions.
    spins : sequence of int, default None
        The sizes of the groups within which particles are exchanged, in the particles' order. (2, 1) is two with spin
        up and one with spin down, as in lithium. None is one group of n. The work grows with the number of
        permutations, the product of the sizes' factorials, which may be at most 48. This fixes the spin along one axis;
        the modes include those of every total spin that allows it.

    Examples
    --------
    >>> helium = Particles(2, centers=[[0, 0, 0]])
    >>> helium.dim
    6
    >>> helium.invariants(torch.tensor([[3.0, 0, 0, 0, 4, 0]])).tolist()
    [[5.0, 3.0, 4.0]]
    >>> lithium = Particles(3, centers=[[0, 0, 0]], statistics="fermions", spins=(2, 1))
    """

    def __init__(
        self,
        n: int,
        dim: int = 3,
        centers: ArrayLike = (),
        statistics: str = "distinguishable",
        spins: Sequence[int] | None = None,
    ) -> None:
        self.n = checks.integer("n", n)
        self.particle_dim = checks.integer("dim", dim)
        super().__init__(checks.integer("n·dim", self.n * self.particle_dim, 1, MAX_DIM))
        self.centers = _checked_centers(centers, self.particle_dim)
        checks.integer("n times the number of centers", self.n * len(self.centers), 0, MAX_CENTER_DISTANCES)
        self.has_centers = len(self.centers) > 0
        checks.choice("statistics", statistics, ("distinguishable", "bosons", "fermions"))
        self.statistics = statistics
        self.spins = _checked_spins(spins, self.n, statistics)
        if math.prod(map(math.factorial, self.spins)) > MAX_PERMUTATIONS:
            raise ValueError(
                f"spins = {self.spins} has more than {MAX_PERMUTATIONS} permutations, and the network is evaluated "
                "once for each; the largest groups are (4, 2) and (3, 3)"
            )

        # Distance number r is the length of Σ_p incidence[r, p] x_p − offsets[r].
        first, second = np.triu_indices(self.n, 1)
        each = np.eye(self.n)
        self._incidence = np.vstack([each[first] - each[second], each.repeat(len(self.centers), 0)])
        self._offsets = np.vstack([np.zeros((len(first), self.particle_dim)), np.tile(self.centers, (self.n, 1))])
        if self.particle_dim == 1:
            # A distance has a kink, whose δ function no sample would see. It cancels only between like fermions.
            groups = np.repeat(range(len(self.spins)), self.spins) if statistics == "fermions" else np.arange(self.n)
            kept = np.flatnonzero(groups[first] == groups[second])
            self._incidence, self._offsets = self._incidence[kept], self._offsets[kept]

    @property
    def has_gauss_rule(self) -> bool:
        return False

    def arguments(self) -> dict[str, Any]:
        exchange = {"statistics": self.statistics, "spins": list(self.spins)} if self.spins else {}
        return {"n": self.n, "dim": self.particle_dim, "centers": self.centers.tolist()} | exchange

    @property
    def format_version(self) -> int:
        return 3 if self.spins else 2

    @cached_property
    def symmetry(self) -> Symmetry:
        axes = np.arange(self.dim).reshape(self.n, self.particle_dim)
        groups = np.split(axes, np.cumsum(self.spins, dtype=int))[:-1]
        sign = -1 if self.statistics == "fermions" else 1
        return Symmetry(self.dim, [group for group in groups if len(group) > 1], sign)

    @property
    def particle_masks(self) -> np.ndarray:
        return np.repeat(np.eye(self.n, dtype=bool), self.particle_dim, 1)

    def invariants(self, x: Tensor) -> Tensor:
        """The distances of the pairs (0, 1), (0, 2), …, then of particle 0 from each centre, of particle 1, …"""
        return self._separations(x).norm(dim=2)

    def invariant_derivatives(self, x: Tensor, A: np.ndarray) -> tuple[Tensor, Tensor]:
        """Δr = (tr M − e·Me)/r, for the direction e and the diffusion M of a separation. At r = 0 both are zero."""
        separations = self._separations(x)
        distances = separations.norm(dim=2)
        distances = torch.where(distances > 0, distances, torch.inf)
        directions = separations / distances[:, :, None]
        gradients = like(self._incidence, x)[:, :, None] * directions[:, :, None]

        blocks = A.reshape(self.n, self.particle_dim, self.n, self.particle_dim)
        M = np.einsum("raqb,rq->rab", np.tensordot(self._incidence, blocks, 1), self._incidence)
        along = (torch.einsum("nra,rab->nrb", directions, like(M, x)) * directions).sum(2)
        return gradients.flatten(2), (like(M.trace(axis1=1, axis2=2), x) - along) / distances

    def _separations(self, x: Tensor) -> Tensor:
        """The vectors (points, R, particle_dim) whose lengths are the invariants."""
        positions = x.reshape(len(x), self.n, self.particle_dim)
        return like(self._incidence, x) @ positions - like(self._offsets, x)


def _checked_spins(spins: Sequence[int] | None, n: int, statistics: str) -> tuple[int, ...]:
    """The sizes of the groups of identical particles. Distinguishable ones have no groups."""
    if statistics == "distinguishable":
        if spins is not None:
            raise ValueError('spins needs statistics="fermions" or "bosons"')
        return ()
    if spins is not None and np.ndim(spins) != 1:
        raise TypeError(f"spins must be the number of particles in each group, such as (2, 1), got {spins!r}")
    sizes = (n,) if spins is None else tuple(checks.integer("each of spins", size, least=0) for size in spins)
    if sum(sizes) != n:
        raise ValueError(f"spins must add up to n = {n}, got {sizes}; each is the number of particles in one group")
    return sizes


def _checked_centers(centers: ArrayLike, dim: int) -> np.ndarray:
    points = checks.array("centers", centers)
    if points.ndim == 1 and (dim == 1 or len(points) == 0):
        points = points.reshape(-1, dim)
    if points.ndim != 2 or points.shape[1] != dim:
        raise ValueError(f"centers must have shape (m, {dim}), one row for each centre, got {points.shape}")
    return points
