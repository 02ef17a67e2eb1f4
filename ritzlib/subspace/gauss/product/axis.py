"""Continuous piecewise polynomials on one axis, with a Gauss rule in each cell."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from ritzlib.subspace.gauss.quadrature import gauss

DENSE_UP_TO = 400  # columns; up to here a dense product is faster than a sparse one


@cache
def lobatto(degree: int) -> np.ndarray:
    """The Gauss–Lobatto points in [−1, 1], both ends among them. A cell's polynomial is given by its values there."""
    return np.r_[-1, legendre.Legendre.basis(degree).deriv().roots(), 1]


def lagrange(known_at: np.ndarray, s: np.ndarray, derivative: int = 0) -> np.ndarray:
    """The matrix from a polynomial's values at the points `known_at` to its values or derivatives at `s`."""
    series = np.linalg.inv(legendre.legvander(known_at, len(known_at) - 1))
    return legendre.legvander(s, len(known_at) - 1 - derivative) @ legendre.legder(series, derivative)


@cache
def _basis_at_nodes(degree: int, order: int, derivative: int) -> np.ndarray:
    return lagrange(lobatto(degree), gauss(order)[0], derivative)


class Axis:
    """Polynomials of one `degree` between the `breaks`. A function's `size` unknowns are its values at `points`.

    It is zero at the ends that `dirichlet` marks, or the same at both if `periodic`. Each cell has `order` Gauss
    `nodes`. The `kind` that some methods take says what is evaluated: the "value" or the "derivative" at the nodes, or
    the value at the axis's "lower" or "upper" end.
    """

    def __init__(
        self, breaks: np.ndarray, degree: int, order: int, dirichlet: tuple[bool, bool], periodic: bool
    ) -> None:
        self.breaks, self.degree, self.order, self.periodic = breaks, degree, order, periodic
        self.widths = np.diff(breaks)
        self.cells = len(self.widths)
        self.length = self.widths.sum()
        self.nodes = self._in_each_cell(gauss(order)[0])
        self.weights = np.outer(self.widths / 2, gauss(order)[1]).ravel()
        self.cell_of_node = np.repeat(np.arange(self.cells), order)

        # `unknown` numbers the cells' Lobatto points. The number `size` stands for a fixed zero.
        all_points = np.r_[self._in_each_cell(lobatto(degree)[:-1]), breaks[-1]]
        self.size = len(all_points) - sum(dirichlet) - periodic
        self.points = all_points[dirichlet[0] :][: self.size]
        self.unknown = np.arange(len(all_points)) - dirichlet[0]
        if dirichlet[0]:
            self.unknown[0] = self.size
        if periodic:
            self.unknown[-1] = 0
        self.cell_unknowns = self.unknown[degree * np.arange(self.cells)[:, None] + np.arange(degree + 1)]
        self._matrices: dict[str, Any] = {}

    def _in_each_cell(self, s: np.ndarray) -> np.ndarray:
        return (self.breaks[:-1, None] + self.widths[:, None] * (1 + s) / 2).ravel()

    def distances(self, cell: int) -> np.ndarray:
        """The gap between this cell and each of the others."""
        middles = self.breaks[:-1] + self.widths / 2
        apart = abs(middles - middles[cell])
        if self.periodic:
            apart = np.minimum(apart, self.length - apart)
        return np.maximum(apart - (self.widths + self.widths[cell]) / 2, 0)

    def cell_basis(self, kind: str) -> np.ndarray:
        """Each cell's basis functions at its nodes or at the axis's end: (cells, nodes or 1, degree + 1)."""
        if kind in ("lower", "upper"):
            end = 0 if kind == "lower" else -1
            table = np.zeros((self.cells, 1, self.degree + 1))
            table[end, 0, end] = 1
            return table
        derivative = int(kind == "derivative")
        return _basis_at_nodes(self.degree, self.order, derivative) * (2 / self.widths[:, None, None]) ** derivative

    def matrix(self, kind: str) -> Any:
        """From a function's unknowns to its values or derivatives, with a row for each of `cell_basis`."""
        if kind not in self._matrices:
            table = self.cell_basis(kind)
            unknowns = np.repeat(self.cell_unknowns, table.shape[1], 0)
            self._matrices[kind] = self._assembled(table.reshape(unknowns.shape), unknowns)
        return self._matrices[kind]

    def measure(self, kind: str) -> np.ndarray:
        """The quadrature weights that go with the rows of `matrix`."""
        return np.ones(self.cells) if kind in ("lower", "upper") else self.weights

    def test_matrix(self, kind: str) -> Any:
        """From f at the nodes to ∫ fφ or ∫ fφ′, for each basis function φ."""
        return self.matrix(kind).T * self.measure(kind)

    def interpolation(self, y: np.ndarray) -> Any:
        """From the unknowns to the values at any points. Beyond an end, the end's value holds."""
        cell = (np.searchsorted(self.breaks, y) - 1).clip(0, self.cells - 1)
        s = (2 * (y - self.breaks[cell]) / self.widths[cell] - 1).clip(-1, 1)
        return self._assembled(lagrange(lobatto(self.degree), s), self.cell_unknowns[cell])

    def _assembled(self, entries: np.ndarray, unknowns: np.ndarray) -> Any:
        """The matrix with these `entries` (rows, degree + 1) in the columns `unknowns`."""
        rows = np.repeat(np.arange(len(entries)), self.degree + 1)
        matrix = sparse.csr_array((entries.ravel(), (rows, unknowns.ravel())), (len(entries), self.size + 1))[:, :-1]
        return matrix.toarray() if self.size <= DENSE_UP_TO else matrix

    @cached_property
    def differentiation(self) -> Any:
        """From any function's values at the nodes to its derivatives there, cell by cell."""
        s = gauss(self.order)[0]
        matrix = sparse.kron(sparse.diags_array(2 / self.widths), lagrange(s, s, 1), "csr")
        return matrix.toarray() if self.size <= DENSE_UP_TO else matrix
