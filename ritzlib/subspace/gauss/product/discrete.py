"""A problem on a product of axes: its coefficients at the nodes, and its forms K and M."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import Limits, by_cell, sample
from ritzlib.subspace.gauss.product.forms import Form, Term, energy_terms, kinds, weights
from ritzlib.subspace.locate.scaling import ScaledProblem

EPSILON = float(np.finfo(float).eps)


class Discrete:
    """`walls` (d, 2) marks the ends that are the problem's own, and `alpha` (d, 2) holds their Robin constants."""

    def __init__(self, standard: ScaledProblem, axes: Sequence[Axis], walls: np.ndarray, alpha: np.ndarray) -> None:
        self.standard, self.axes, self.walls, self.matrix = standard, axes, walls, standard.matrix
        self.dim, self.shape = len(axes), tuple(axis.size for axis in axes)
        self.size, self.weights = math.prod(self.shape), weights(axes, kinds(len(axes)))

        self.sampled = sample(standard, [axis.nodes for axis in axes])
        self.limits = Limits(self.sampled, axes, self.matrix.diagonal())
        self.coefficients = self.limits.for_the_rule(self.sampled)
        self.alpha = alpha * np.exp(-self.limits.log_offset)
        self.potential, self.diffusion, self.density = self.coefficients.weighted()
        self.K = Form(axes, energy_terms(self.potential, self.diffusion, self.matrix, self.alpha))
        self.M = Form(axes, [Term(kinds(self.dim), kinds(self.dim), self.density)])

    def nodes(self) -> np.ndarray:
        """All of them, as points (n, d)."""
        return np.stack(np.meshgrid(*(axis.nodes for axis in self.axes), indexing="ij"), -1).reshape(-1, self.dim)

    def wall_depths(self, i: int) -> np.ndarray:
        """For each cell, with axis i first, how far a Robin wall across that axis can pull a mode below V there.

        With α < 0 that is α²/(Aρ) in a half-space, and up to 2|α|/(ρL) more in a slab of thickness L.
        """
        A, density = (np.moveaxis(by_cell(np.min, f, self.axes), i, 0) for f in (self.diffusion, self.density))
        depths, thickness = np.zeros(A.shape), self.axes[i].widths.sum()
        for cell, alpha in zip((0, -1), self.alpha[i]):
            if alpha < 0:
                depths[cell] += alpha * (alpha / (A[cell] * self.matrix[i, i]) - 2 / thickness) / density[cell]
        return depths

    @cached_property
    def attractions(self) -> np.ndarray:
        """For each axis (d,), how far the other axes' walls can pull a mode below V, anywhere along this one."""
        pulls = np.array([self.wall_depths(i).max() if self.alpha[i].min() < 0 else 0 for i in range(self.dim)])
        return pulls.sum() - pulls

    @cached_property
    def mass_diagonal(self) -> np.ndarray:
        return self.M.diagonal()

    @cached_property
    def _stiffness_diagonal(self) -> np.ndarray:
        return abs(self.K.diagonal()).ravel()

    def rounding(self, functions: np.ndarray) -> np.ndarray:
        """What rounding in K's entries does to cᵀKc, for each of the normalised functions. Tiny cells make it large."""
        return EPSILON * (functions.reshape(len(functions), -1) ** 2 @ self._stiffness_diagonal)
