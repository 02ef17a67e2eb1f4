"""Two inverses of K − σM for a shift σ below the spectrum: the exact one, and that of a nearby separable problem."""

import math
from functools import reduce

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import splu

from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.forms import (
    Form,
    assemble,
    cell_unknowns,
    evaluate,
    in_blocks,
    kinds,
    mass_form,
    stiffness_form,
)
from ritzlib.subspace.gauss.quadrature import along_each

MOST_SHIFTS = 100  # each four times as far down as the last, so they span 60 orders of magnitude
LOW_SHARE = 0.01  # of the volume, for a guess at the lowest eigenvalue. The least V would be far too low at a pole
RESOLVED = 1e-15  # of a dense solver's largest eigenvalue; a smaller one is rounding
EXCESS_SHARE = 0.1  # the quantile that serves as a diagonal's minimum, since it ignores outliers


class ShiftedInverse:
    """(K − σM)⁻¹ by static condensation: each cell's inner unknowns are eliminated, and the rest is sparse.

    σ starts at `guess` − `distance`, and moves down until the matrix is positive definite. So no eigenvalue is lower.
    """

    def __init__(self, K: Form, M: Form, guess: float, distance: float) -> None:
        self.scale = M.diagonal.ravel() ** -0.5  # of each unknown, since ρ may span hundreds of orders of magnitude
        self.unknowns = cell_unknowns(K.axes)
        local = np.append(self.scale, 0)[self.unknowns]
        self.K, self.M = (form.element_matrices() * local[:, :, None] * local[:, None] for form in (K, M))
        self.is_inner = np.pad(np.ones([axis.degree - 1 for axis in K.axes], bool), 1).ravel()
        for _ in range(MOST_SHIFTS):
            self.shift, self.distance = guess - distance, distance
            try:
                return self._factorise(self.K - self.shift * self.M)
            except (np.linalg.LinAlgError, RuntimeError):
                distance *= 4
        raise np.linalg.LinAlgError("the coefficients span too many orders of magnitude; rescale or bound them")

    def _factorise(self, elements: np.ndarray) -> None:
        """Factorise the Schur complement on the `skeleton`, the unknowns on the cells' faces.

        `extension` gives the inner unknowns of least energy for given values on the skeleton.
        """
        inner, outer = self.is_inner, ~self.is_inner
        size = len(self.scale)
        root = np.linalg.inv(np.linalg.cholesky(elements[:, inner][:, :, inner]))
        self.inner_inverse = root.transpose(0, 2, 1) @ root
        coupling = root @ elements[:, inner][:, :, outer]
        schur = elements[:, outer][:, :, outer] - coupling.transpose(0, 2, 1) @ coupling
        inside, around = self.unknowns[:, inner], self.unknowns[:, outer]
        self.skeleton = np.setdiff1d(around, size)
        self.extension = assemble(-root.transpose(0, 2, 1) @ coupling, inside, around, size)[:, self.skeleton]
        matrix = assemble(schur, around, around, size)[self.skeleton][:, self.skeleton].tocsc()
        self.lu = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        if not (self.lu.U.diagonal() > 0).all():
            raise np.linalg.LinAlgError("not positive definite")

    def __call__(self, functions: np.ndarray) -> np.ndarray:
        right = (functions.reshape(len(functions), -1) * self.scale).T
        on_skeleton = self.lu.solve(right[self.skeleton] + self.extension.T @ right)
        solution = self.extension @ on_skeleton
        solution[self.skeleton] = on_skeleton
        inside = self.unknowns[:, self.is_inner]
        solution[inside] += self.inner_inverse @ right[inside]
        return (solution.T * self.scale).reshape(functions.shape)


def low_potential(V: np.ndarray, weights: np.ndarray) -> float:
    """The height below which V lies on a small share of the volume: a first guess at the lowest eigenvalue."""
    return float(np.quantile(np.broadcast_to(V, weights.shape), LOW_SHARE, weights=weights, method="inverted_cdf"))


def solve_on_line(K: Form, M: Form, V: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest `count` eigenvalues, and their functions (count, n), of forms on one axis with the potential V.

    A dense solver takes the inverted problem Mc = μ(K − σM)c, in which the lowest modes are the best conditioned.
    """
    inverse = ShiftedInverse(K, M, low_potential(V, K.axes[0].weights), distance=1)
    shift = inverse.shift - inverse.distance  # a step farther down, where the matrix is not nearly singular
    size = len(inverse.scale)
    stiffness = assemble(inverse.K, inverse.unknowns, inverse.unknowns, size).toarray()
    mass = assemble(inverse.M, inverse.unknowns, inverse.unknowns, size).toarray()
    mu, vectors = linalg.eigh(mass, stiffness - shift * mass, subset_by_index=(max(0, size - count), size - 1))
    mu = np.maximum(mu[::-1], RESOLVED * mu[-1])
    return shift + 1 / mu, vectors.T[::-1] * inverse.scale / np.sqrt(mu[:, None])


class SeparableProblem:
    """The mean-field problem: along each axis, the coefficients are averaged over the other axes.

    The averages are weighted by where the functions `start` live, if there are any. The modes are products of each
    axis's `modes`, so the problem can be inverted axis by axis (fast diagonalisation; Lynch, Rice and Thomas, 1964).
    `excitations` (n₁, …, n_d) are their eigenvalues above the lowest.
    """

    def __init__(self, discrete: DiscreteProblem, start: np.ndarray | None) -> None:
        measures = _mean_field_measures(discrete, start)
        self.modes, excitations, log_masses, energies = [], [], [], []
        for i, axis in enumerate(discrete.axes):
            w, A, density = (_marginal(f, measures, i) for f in discrete.coefficients.weighted())
            wall_area = math.prod(measure.sum() for j, measure in enumerate(measures) if j != i)
            K = stiffness_form([axis], w, A, discrete.matrix[np.ix_([i], [i])], wall_area * discrete.alpha[[i]])
            M = mass_form([axis], density)
            values, modes = solve_on_line(K, M, w / density, axis.size)
            self.modes.append(modes)
            excitations.append(values - values[0])
            log_masses.append(np.log(M.diagonal))
            energies.append(K.diagonal / M.diagonal - values[0])
        self.excitations = reduce(np.add.outer, excitations)

        # Each unknown is scaled so that M has the true diagonal, and damped where the true K's is far larger.
        self.scale = np.exp((reduce(np.add.outer, log_masses) - np.log(discrete.M.diagonal)) / 2)
        energy = reduce(np.add.outer, energies)
        excess = discrete.K.diagonal / discrete.M.diagonal - energy  # a constant, if the problem separates
        excess = np.maximum(excess - np.quantile(excess, EXCESS_SHARE), 0)
        self.scale /= np.sqrt(1 + excess / (abs(energy) + 1))

    def lowest(self, count: int) -> np.ndarray:
        """The lowest modes (count, n₁, …, n_d)."""
        chosen = self.excitations.ravel().argsort(kind="stable")[:count]
        indices = np.transpose(np.unravel_index(chosen, self.excitations.shape))
        products = [reduce(np.multiply.outer, [modes[n] for modes, n in zip(self.modes, row)]) for row in indices]
        return self.scale * np.array(products)

    def inverse(self, functions: np.ndarray, distance: float) -> np.ndarray:
        """Apply (K − σM)⁻¹, for σ at this `distance` below the lowest eigenvalue."""
        transposed = [modes.T for modes in self.modes]
        energies = self.excitations + distance

        def solve(block: np.ndarray) -> np.ndarray:
            return self.scale * along_each(transposed, along_each(self.modes, block * self.scale) / energies)

        return in_blocks(solve, functions)


def _mean_field_measures(discrete: DiscreteProblem, start: np.ndarray | None) -> list[np.ndarray]:
    """For each axis, the Gauss weights, times the mean of Σu² over the other axes for the functions `start`."""
    weights = [axis.weights for axis in discrete.axes]
    if start is None:
        return weights
    squares = discrete.density * (evaluate(discrete.axes, kinds(discrete.dim), start) ** 2).sum(0)
    means = [_marginal(squares, weights, i) / _marginal(discrete.density, weights, i) for i in range(discrete.dim)]
    return list(map(np.multiply, weights, means))


def _marginal(values: np.ndarray, measures: list[np.ndarray], keep: int) -> np.ndarray:
    """Integrate values at the nodes over every axis but one, with a measure for each."""
    values = np.broadcast_to(values, [len(measure) for measure in measures])
    return along_each([None if i == keep else measure[None] for i, measure in enumerate(measures)], values).ravel()
