"""A posteriori error indicators: how much of each eigenvalue's error lies in each slab, and beyond each end."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ritzlib.subspace.gauss.product.coefficients import LOG_RANGE, at_nodes, by_cell
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.forms import Kinds, evaluate, kinds
from ritzlib.subspace.gauss.quadrature import along, along_each, gauss, on_axis

LEAST_ASPECT = 1e-4  # a cell's aspect ratio, below which its residual is mostly rounding and counts for less
END_STRIP = 0.02  # the share of an axis, at each end, in which a mode's tail is measured
TAIL_LENGTH = 0.2  # the share of an axis for which the tail is taken to go on undiminished; a true one decays


class NodalModes(NamedTuple):
    """A few modes, evaluated at the Gauss nodes."""

    values: np.ndarray  # (m, 1, …, 1) the Ritz values
    functions: np.ndarray  # their unknowns
    u: np.ndarray
    gradient: list[np.ndarray]
    gradient_squared: np.ndarray  # ∇u·matrix·∇u

    @classmethod
    def of(cls, discrete: DiscreteProblem, values: np.ndarray, functions: np.ndarray) -> "NodalModes":
        dim, axes, matrix = discrete.dim, discrete.axes, discrete.matrix
        gradient = [evaluate(axes, kinds(dim, i, "derivative"), functions) for i in range(dim)]
        squared = reduce(np.add, (matrix[i, j] * gradient[i] * gradient[j] for i, j in np.argwhere(matrix)))
        return cls(values.reshape(-1, *[1] * dim), functions, evaluate(axes, kinds(dim), functions), gradient, squared)


def approximation_errors(discrete: DiscreteProblem, modes: NodalModes) -> tuple[np.ndarray, np.ndarray]:
    """How far λ would fall if each slab were refined without end (slabs, m), and the residuals' norms (m,).

    On a line, with the residual r = wu − λρu − (Au′)′, a cell of degree p and width h lowers λ by at most ∫ r²/E. Here
    E = A p(p+1) (2/h)²/(1 − s²), for s in [−1, 1], is the least energy of the functions that the cell lacks; the bound
    becomes exact as h → 0 (Schwab, 1998, p- and hp-finite element methods). Each cell's error vanishes at its ends,
    so no jump of the flux enters.

    In the plane, for the first axis, r is tested with each basis function φ of the second:
    r_φ(y₁) = ∫ (wu − λρu − ∂₁A∂₁u)φ + A∂₂u φ′ dy₂. That leaves out the second axis's error. The φ are nodal, and so
    nearly orthogonal: their errors add.
    """
    dim, axes, density = discrete.dim, discrete.axes, discrete.density
    reaction = (discrete.potential - modes.values * density) * modes.u
    a = discrete.coefficients.a
    fluxes = [a * sum(row[j] * modes.gradient[j] for j in row.nonzero()[0]) for row in discrete.matrix]  # over ρ
    divergences = [_divergence(discrete, flux, i) for i, flux in enumerate(fluxes)]
    robin_terms = [term for term in discrete.K.terms if {"lower", "upper"} & set(term.test)]
    errors = []
    for i, axis in enumerate(axes):
        # The terms of r_φ, each as what is evaluated of φ and the function that multiplies it.
        terms = [(kinds(dim), reaction - divergences[i])]
        terms += [(kinds(dim, j, "derivative"), density * fluxes[j]) for j in range(dim) if j != i]
        for test, trial, alpha in robin_terms:
            if test[i] == "value":  # a wall of another axis
                terms.append((test, alpha * evaluate(axes, trial, modes.functions)))
        residual = sum(
            _along_others(i, (other.test_matrix(kind) for other, kind in zip(axes, test)), f) for test, f in terms
        )
        squared = residual * (residual / _missing_energy(discrete, modes, i))
        errors.append(_sum_by_slab(squared * on_axis(axis.weights, i, dim), i, axis.cells))
    strong = reaction - sum(divergences)
    return np.concatenate(errors), np.sqrt(discrete.integrals(strong * (strong / density)))


def _missing_energy(discrete: DiscreteProblem, modes: NodalModes, i: int) -> np.ndarray:
    """E at the nodes of axis i, for each basis function φ of the other axes.

    Where the potential term P = w − λρ exceeds E, the error is a boundary layer, whose energy is √(E(E + P)).
    """
    dim, axes, axis = discrete.dim, discrete.axes, discrete.axes[i]

    def times_squares(f: np.ndarray, which: Kinds) -> np.ndarray:
        """∫ fφ² over the other axes."""
        return _along_others(i, ((other.matrix(kind) ** 2).T * other.weights for other, kind in zip(axes, which)), f)

    s = gauss(axis.order)[0]
    wavenumbers_squared = axis.degree * (axis.degree + 1) * np.outer((2 / axis.widths) ** 2, 1 / (1 - s**2))
    variation = 1 + by_cell(np.ptp, np.log(discrete.diffusion), axes)  # the bound is for a constant A, so we lower A
    A = discrete.diffusion * discrete.matrix[i, i] / at_nodes(variation, axes)
    kinetic = times_squares(A, kinds(dim)) * on_axis(wavenumbers_squared.ravel(), i, dim)
    across = sum(times_squares(A, kinds(dim, j, "derivative")) for j in range(dim) if j != i)
    kinetic = kinetic + LEAST_ASPECT**2 * across
    barrier = discrete.potential - (modes.values + discrete.transverse_binding[i]) * discrete.density
    potential = times_squares(np.broadcast_to(barrier.clip(0), modes.u.shape), kinds(dim))
    return kinetic * np.sqrt(1 + potential / kinetic)


def _divergence(discrete: DiscreteProblem, flux: np.ndarray, i: int) -> np.ndarray:
    """∂_i(ρ · flux), by the product rule: log ρ is smooth where ρ is too steep for a polynomial."""
    differentiation, log_density = discrete.axes[i].differentiation, discrete.coefficients.log_density
    derivative = along(differentiation, flux, 1 + i)
    if log_density.ndim:
        derivative += along(differentiation, log_density, i) * flux
    return discrete.density * derivative


def flattening_errors(discrete: DiscreteProblem, modes: NodalModes, true_density: np.ndarray) -> np.ndarray:
    """The error (slabs, m) from the cells in which `Clipping.flattened` has raised ρ.

    For a mode that comes from such a cell's low end, the cell acts as a Dirichlet wall, behind which no residual
    shows. In truth the mode enters by ρ's own length, at most h/`LOG_RANGE`. Moving a wall so far changes λ by that
    length times A|∇u|² beside it (Hadamard's formula).
    """
    raised = 1 - true_density / discrete.density
    if not raised.any():
        return np.zeros((sum(axis.cells for axis in discrete.axes), len(modes.u)))
    errors = []
    for i, (axis, derivative) in enumerate(zip(discrete.axes, modes.gradient)):
        kinetic = discrete.coefficients.a * true_density * discrete.matrix[i, i] * derivative**2
        beside = ndimage.maximum_filter1d(kinetic, 3, 1 + i, mode="wrap" if axis.periodic else "nearest")
        face_weights = discrete.weights / on_axis(axis.weights, i, discrete.dim)
        by_node = _sum_by_slab(raised * beside * face_weights, i, len(axis.nodes))
        at_cell_ends = by_node.reshape(axis.cells, axis.order, -1)[:, [0, -1]]
        errors.append(at_cell_ends.max(1) * axis.widths[:, None] / LOG_RANGE)
    return np.concatenate(errors)


def tail_energies(discrete: DiscreteProblem, modes: NodalModes, true_density: np.ndarray, spread: float) -> np.ndarray:
    """The energy (d, 2, m) that each mode may have beyond each artificial end, extrapolated from just within it.

    The tail's mass counts too, times the `spread`. Otherwise a constant mode in a flat potential would pass.
    """
    V, a, _ = discrete.coefficients
    energy = (abs(V - modes.values) + spread) * modes.u**2 + a * modes.gradient_squared
    energy = energy * (true_density * discrete.weights)
    tails = np.zeros((discrete.dim, 2, len(energy)))
    for i, axis in enumerate(discrete.axes):
        by_node = _sum_by_slab(energy, i, len(axis.nodes))
        for end, distance in enumerate([axis.nodes - axis.nodes[0], axis.nodes[-1] - axis.nodes]):
            in_strip = distance <= END_STRIP * axis.length
            tails[i, end] = by_node[in_strip].sum(0) / axis.weights[in_strip].sum() * TAIL_LENGTH * axis.length
    return tails * ~discrete.on_wall[..., None]


def _along_others(skipped: int, matrices: Iterable[Any], f: np.ndarray) -> np.ndarray:
    """Apply one matrix along each axis but the `skipped` one."""
    return along_each([None if i == skipped else matrix for i, matrix in enumerate(matrices)], f)


def _sum_by_slab(values: np.ndarray, axis: int, slabs: int) -> np.ndarray:
    """Sum values (m, …) over the other axes, and within each of so many equal runs of nodes on this one: (slabs, m)."""
    return np.moveaxis(values, 1 + axis, 1).reshape(len(values), slabs, -1).sum(2).T
