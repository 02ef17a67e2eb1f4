"""A problem on a mesh: its coefficients at the Gauss nodes, and its stiffness and mass forms K and M."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.product.coefficients import Clipping, by_cell, sample
from ritzlib.subspace.gauss.product.forms import kinds, mass_form, stiffness_form, weights
from ritzlib.subspace.locate.scaling import ScaledProblem

EPSILON = float(np.finfo(float).eps)


class DiscreteProblem:
    """`on_wall` (d, 2) marks the ends that are not artificial, and `alpha` (d, 2) holds their Robin constants.

    `sampled` are the true coefficients at the nodes, and `coefficients` are those that K and M use. `potential`,
    `diffusion` and `density` are w, A and ρ of the latter.
    """

    def __init__(self, problem: ScaledProblem, axes: Sequence[Axis], on_wall: np.ndarray, alpha: np.ndarray) -> None:
        self.problem, self.axes, self.on_wall = problem, axes, on_wall
        self.dim = len(axes)
        self.shape = tuple(axis.size for axis in axes)
        self.size = math.prod(self.shape)
        self.weights = weights(axes, kinds(self.dim))
        self.matrix = problem.matrix

        self.sampled = sample(problem, [axis.nodes for axis in axes])
        self.clipping = Clipping(self.sampled, axes, self.matrix.diagonal())
        self.coefficients = self.clipping.flattened(self.sampled)
        self.potential, self.diffusion, self.density = self.coefficients.weighted()
        self.alpha = alpha * np.exp(-self.clipping.log_offset)
        self.K = stiffness_form(axes, self.potential, self.diffusion, self.matrix, self.alpha)
        self.M = mass_form(axes, self.density)

    def integrals(self, integrands: np.ndarray) -> np.ndarray:
        """∫ f (m,), for m functions (m, …) at the nodes."""
        return integrands.reshape(len(integrands), -1) @ self.weights.ravel()

    def robin_binding(self, i: int) -> np.ndarray:
        """For each cell, with axis i first, how far a Robin wall at an end of that axis can pull a mode below V.

        With α < 0 that is α²/(Aρ) in a half-space, and up to 2|α|/(ρL) more on an axis of length L.
        """
        A, density = (np.moveaxis(by_cell(np.min, f, self.axes), i, 0) for f in (self.diffusion, self.density))
        binding = np.zeros(A.shape)
        for cell, alpha in zip((0, -1), self.alpha[i]):
            if alpha < 0:
                stiffness = A[cell] * self.matrix[i, i]
                binding[cell] += alpha * (alpha / stiffness - 2 / self.axes[i].length) / density[cell]
        return binding

    @cached_property
    def transverse_binding(self) -> np.ndarray:
        """For each axis (d,), the most `robin_binding` that the other axes' walls add, anywhere along this one."""
        largest = np.array([self.robin_binding(i).max() if self.alpha[i].min() < 0 else 0 for i in range(self.dim)])
        return largest.sum() - largest

    def rounding(self, functions: np.ndarray) -> np.ndarray:
        """What rounding in K's entries does to cᵀKc, for each of the normalised functions. Tiny cells make it large."""
        return EPSILON * (functions.reshape(len(functions), -1) ** 2 @ abs(self.K.diagonal).ravel())
