"""Where the error of each eigenvalue is: in which cells of each axis, and beyond which ends."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ritzlib.subspace.gauss.product.axis import along, gauss, on_axis
from ritzlib.subspace.gauss.product.coefficients import LOG_RANGE, at_nodes, by_cell
from ritzlib.subspace.gauss.product.discrete import Discrete
from ritzlib.subspace.gauss.product.forms import evaluate, kinds, testing, transform

SLIVER = 1e-4  # a cell's aspect ratio, below which its residual is mostly rounding and counts for less
RIM = 0.02  # the share of an axis, at each end, in which a mode's tail is measured
TAIL = 0.2  # the share of an axis that the tail is taken to go on for, undiminished


class Mode(NamedTuple):
    """Some modes: their eigenvalues (m, 1, …) and unknowns, and at the nodes u, each ∂u/∂y_i and ∇u·matrix·∇u."""

    eigenvalues: np.ndarray
    functions: np.ndarray
    u: np.ndarray
    slopes: list[np.ndarray]
    steepness: np.ndarray

    @classmethod
    def of(cls, discrete: Discrete, values: np.ndarray, functions: np.ndarray) -> "Mode":
        dim, axes, matrix = discrete.dim, discrete.axes, discrete.matrix
        slopes = [evaluate(axes, kinds(dim, i, "slope"), functions) for i in range(dim)]
        steepness = reduce(np.add, (matrix[i, j] * slopes[i] * slopes[j] for i, j in np.argwhere(matrix)))
        return cls(values.reshape(-1, *[1] * dim), functions, evaluate(axes, kinds(dim), functions), slopes, steepness)


def integrals(discrete: Discrete, densities: np.ndarray) -> np.ndarray:
    """Of m functions (m, …) at the nodes."""
    return densities.reshape(len(densities), -1) @ discrete.weights.ravel()


def by_slab(values: np.ndarray, axis: int, cells: int) -> np.ndarray:
    """Sum (m, …) over the other axes, and over each cell of this one: (cells, m)."""
    return np.moveaxis(values, 1 + axis, 1).reshape(len(values), cells, -1).sum(2).T


def approximation(discrete: Discrete, mode: Mode) -> tuple[list[np.ndarray], np.ndarray]:
    """What exactness along each axis would gain, and the residuals' norms ‖Hu − λρu‖.

    On a line, a cell of degree p and width h gains at most ∫ r²/E, with the residual r and the energy
    E = A p(p+1) (2/h)²/(1 − s²) for s in [−1, 1]; the bound becomes exact as h → 0 (Schwab, 1998, p- and hp-finite
    element methods). Each cell's error vanishes at its ends, so no flux jump enters. In the plane, for the first axis,
    r is tested with each basis function φ of the second: r_φ(y₁) = ∫ (wu − λρu − ∂₁A∂₁u)φ + A∂₂u φ′ dy₂. That leaves
    out the second axis's error. The φ are nodal, and so nearly orthogonal: their gains add. Where the potential term P
    exceeds E, the error is a boundary layer, whose energy is √(E(E + P)).
    """
    dim, axes, density = discrete.dim, discrete.axes, discrete.density
    reaction = (discrete.potential - mode.eigenvalues * density) * mode.u
    fluxes = [
        discrete.coefficients.a * sum(row[j] * mode.slopes[j] for j in row.nonzero()[0]) for row in discrete.matrix
    ]
    divergences = [_divergence(discrete, flux, i) for i, flux in enumerate(fluxes)]
    walls = [term for term in discrete.K.terms if {"lower", "upper"} & set(term.test)]
    tables = []
    for i, axis in enumerate(axes):
        weak = [(kinds(dim), reaction - divergences[i])]
        weak += [(kinds(dim, j, "slope"), density * fluxes[j]) for j in range(dim) if j != i]
        weak += [
            (t.test, t.coefficient * evaluate(axes, t.trial, mode.functions)) for t in walls if t.test[i] == "value"
        ]
        residual = sum(transform(_others(i, map(testing, axes, test)), f) for test, f in weak)

        barrier = np.maximum(discrete.potential - (mode.eigenvalues + discrete.attractions[i]) * density, 0)
        squared = residual * (residual / _energy(discrete, i, np.broadcast_to(barrier, mode.u.shape)))
        tables.append(by_slab(squared * on_axis(axis.weights, i, dim), i, axis.cells))
    strong = reaction - sum(divergences)
    return tables, np.sqrt(integrals(discrete, strong * (strong / density)))


def _energy(discrete: Discrete, i: int, barrier: np.ndarray) -> np.ndarray:
    """The energy of the functions that axis i lacks, at its nodes, times each basis function of the other axes."""
    axis, dim = discrete.axes[i], discrete.dim

    def squared(which: tuple[str, ...], f: np.ndarray) -> np.ndarray:
        tests = ((other.matrix(kind) ** 2).T * other.weights for other, kind in zip(discrete.axes, which))
        return transform(_others(i, tests), f)

    bending = axis.degree * (axis.degree + 1) * np.outer((2 / axis.widths) ** 2, 1 / (1 - gauss(axis.order)[0] ** 2))
    unevenness = 1 + by_cell(np.ptp, np.log(discrete.diffusion), discrete.axes)  # the bound is for a constant A
    diffusion = discrete.diffusion * discrete.matrix[i, i] / at_nodes(unevenness, discrete.axes)
    kinetic = squared(kinds(dim), diffusion) * on_axis(bending.ravel(), i, dim)
    kinetic = kinetic + SLIVER**2 * sum(squared(kinds(dim, j, "slope"), diffusion) for j in range(dim) if j != i)
    return kinetic * np.sqrt(1 + squared(kinds(dim), barrier) / kinetic)


def _others(skipped: int, matrices: Iterable[Any]) -> list[Any]:
    return [None if i == skipped else matrix for i, matrix in enumerate(matrices)]


def _divergence(discrete: Discrete, flux: np.ndarray, i: int) -> np.ndarray:
    """∂_i(ρ · flux), by the product rule: log ρ is smooth where ρ is too steep for a polynomial."""
    derivative, log_density = discrete.axes[i].derivative, discrete.coefficients.log_density
    slope = along(derivative, flux, 1 + i)
    if log_density.ndim:
        slope += along(derivative, log_density, i) * flux
    return discrete.density * slope


def flattening(discrete: Discrete, mode: Mode, density: np.ndarray) -> list[np.ndarray]:
    """For each axis, a table (cells, m) of what modes lose where the rule's ρ is not the true `density`.

    Where log ρ changes across a cell by over `LOG_RANGE`, the rule raises the smaller values. For a mode from that
    end, the cell then acts as a Dirichlet wall, behind which no residual shows. In truth the mode enters by ρ's
    own length, at most h/`LOG_RANGE`. Moving a wall so far changes λ by that length times A|∇u|² beside it (Hadamard).
    """
    raised, tables = 1 - density / discrete.density, []
    for i, (axis, slope) in enumerate(zip(discrete.axes, mode.slopes)):
        if not raised.any():
            tables.append(np.zeros((axis.cells, len(slope))))
            continue
        kinetic = discrete.coefficients.a * density * discrete.matrix[i, i] * slope**2
        beside = ndimage.maximum_filter1d(kinetic, 3, 1 + i, mode="wrap" if axis.periodic else "nearest")
        across = discrete.weights / on_axis(axis.weights, i, discrete.dim)
        by_node = by_slab(raised * beside * across, i, len(axis.nodes)).reshape(axis.cells, axis.order, -1)
        tables.append(by_node[:, [0, -1]].max(1) * axis.widths[:, None] / LOG_RANGE)
    return tables


def tails(discrete: Discrete, mode: Mode, spread: float, density: np.ndarray) -> np.ndarray:
    """The energy that each mode may have beyond each end of each axis: (d, 2, m).

    Its weight counts too, at the `spread` of the spectrum, so that a mode at rest on the rim does not pass. The
    `density` is the true one, which the rule may have flattened.
    """
    V, a, _ = discrete.coefficients
    energy = ((abs(V - mode.eigenvalues) + spread) * mode.u**2 + a * mode.steepness) * (density * discrete.weights)
    found = np.zeros((discrete.dim, 2, len(energy)))
    for i, axis in enumerate(discrete.axes):
        by_node, length = by_slab(energy, i, len(axis.nodes)), axis.widths.sum()
        for end, distance in enumerate([axis.nodes - axis.nodes[0], axis.nodes[-1] - axis.nodes]):
            rim = distance <= RIM * length
            found[i, end] = by_node[rim].sum(0) / axis.weights[rim].sum() * TAIL * length
    return found
