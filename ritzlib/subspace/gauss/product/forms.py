"""Bilinear forms on a product of axes. They are applied one axis at a time (sum factorisation), not assembled.

m functions are an array (m, n₁, …, n_d) of their unknowns.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ritzlib.subspace.gauss.product.axis import Axis
from ritzlib.subspace.gauss.quadrature import along_each, on_axis

NUMBERS_AT_ONCE = 2**16  # so many stay in the processor's cache

Kinds = tuple[str, ...]  # what is evaluated of a function along each axis; see `Axis`
Operator = Callable[[np.ndarray], np.ndarray]


class Term(NamedTuple):
    """∫ coefficient · (`test` of v) · (`trial` of u). The coefficient is an array over the nodes, or a constant."""

    test: Kinds
    trial: Kinds
    coefficient: np.ndarray


def kinds(dim: int, axis: int = -1, kind: str = "value") -> Kinds:
    """This `kind` along one axis, and the value along the others. So `kinds(d, i, "derivative")` is ∂/∂y_i."""
    return tuple(kind if i == axis else "value" for i in range(dim))


def evaluate(axes: Sequence[Axis], which: Kinds, functions: np.ndarray) -> np.ndarray:
    """The functions' values or derivatives at the nodes."""
    return along_each([axis.matrix(kind) for axis, kind in zip(axes, which)], functions)


def weights(axes: Sequence[Axis], which: Kinds) -> np.ndarray:
    """The quadrature weights that go with `evaluate`."""
    return reduce(np.multiply.outer, [axis.measure(kind) for axis, kind in zip(axes, which)])


def in_blocks(operator: Operator, functions: np.ndarray) -> np.ndarray:
    """Apply an operator to a few functions at a time, for speed."""
    rows = max(1, NUMBERS_AT_ONCE // functions[0].size)
    return np.concatenate([operator(functions[start : start + rows]) for start in range(0, len(functions), rows)])


class Form:
    """A sum of `terms` on these `axes`."""

    def __init__(self, axes: Sequence[Axis], terms: list[Term]) -> None:
        self.axes, self.terms = axes, terms

    def __call__(self, functions: np.ndarray) -> np.ndarray:
        """The matrix of the form, times each function."""
        return in_blocks(lambda block: reduce(np.add, (term(block) for term in self._operators)), functions)

    @cached_property
    def _operators(self) -> list[Operator]:
        return [self._operator(term) for term in self.terms]

    def _operator(self, term: Term) -> Operator:
        tests = [axis.test_matrix(kind) for axis, kind in zip(self.axes, term.test)]
        if term.coefficient.ndim:
            return lambda block: along_each(tests, term.coefficient * evaluate(self.axes, term.trial, block))
        # With a constant coefficient the term is a product of one small matrix for each axis.
        first, *others = (test @ axis.matrix(kind) for test, axis, kind in zip(tests, self.axes, term.trial))
        return partial(along_each, [first * float(term.coefficient), *others])

    def gram(self, functions: np.ndarray) -> np.ndarray:
        """The form (m, m) among a few functions. It differentiates first, so that a tiny energy keeps its digits."""
        total = np.zeros((len(functions),) * 2)
        for term in self.terms:
            u = evaluate(self.axes, term.trial, functions)
            v = u if term.test == term.trial else evaluate(self.axes, term.test, functions)
            weighted = v * (term.coefficient * weights(self.axes, term.test))
            total += weighted.reshape(len(u), -1) @ u.reshape(len(u), -1).T
        return (total + total.T) / 2

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The form of each basis function with itself: (n₁, …, n_d)."""
        total = np.zeros([axis.size for axis in self.axes])
        for term in self.terms:
            squares = [(axis.matrix(v) * axis.matrix(u)).T for axis, v, u in zip(self.axes, term.test, term.trial)]
            total += along_each(squares, term.coefficient * weights(self.axes, term.test))
        return total

    def element_matrices(self) -> np.ndarray:
        """Each cell's matrix (cells, n, n), for the n unknowns that `cell_unknowns` lists."""
        dim = len(self.axes)
        total = reduce(np.add, map(self._element_term, self.terms))
        order = [3 * axis + part for part in range(3) for axis in range(dim)]  # all cells, all tests, all trials
        size = (self.axes[0].degree + 1) ** dim
        return total.transpose(order).reshape(-1, size, size)

    def _element_term(self, term: Term) -> np.ndarray:
        """A term for each pair of a cell's basis functions, indexed by (cell, test, trial) for each axis in turn."""
        entries = term.coefficient * weights(self.axes, term.test)
        for axis, v, u in zip(self.axes, term.test, term.trial):
            products = np.einsum("cqi,cqj->cqij", axis.cell_basis(v), axis.cell_basis(u))
            by_cell = entries.reshape(*products.shape[:2], -1)
            entries = by_cell.transpose(0, 2, 1) @ products.reshape(*products.shape[:2], -1)
            entries = entries.transpose(1, 0, 2)  # this axis goes to the back, and the next comes to the front
        return entries.reshape([n for axis in self.axes for n in (axis.cells, axis.degree + 1, axis.degree + 1)])


def stiffness_form(axes: Sequence[Axis], w: np.ndarray, A: np.ndarray, matrix: np.ndarray, alpha: np.ndarray) -> Form:
    """K(u, v) = ∫ A ∇v·matrix·∇u + ∫ wuv + ∫_∂Ω αuv, with one α for each end (d, 2) of each axis."""
    dim = len(axes)
    derivatives = [kinds(dim, i, "derivative") for i in range(dim)]
    terms = [Term(derivatives[i], derivatives[j], A * matrix[i, j]) for i, j in np.argwhere(matrix)]
    if w.any():
        terms.append(Term(kinds(dim), kinds(dim), w))
    for i, end in np.argwhere(alpha):
        wall = kinds(dim, i, ("lower", "upper")[end])
        terms.append(Term(wall, wall, np.asarray(alpha[i, end])))
    return Form(axes, terms)


def mass_form(axes: Sequence[Axis], density: np.ndarray) -> Form:
    """M(u, v) = ∫ ρuv."""
    return Form(axes, [Term(kinds(len(axes)), kinds(len(axes)), density)])


def cell_unknowns(axes: Sequence[Axis]) -> np.ndarray:
    """Each cell's unknowns (cells, n), as flat indices. The number of all unknowns stands for a fixed zero."""
    dim = len(axes)
    sizes = [axis.size for axis in axes]
    numbers = np.pad(np.arange(np.prod(sizes)).reshape(sizes), (0, 1), constant_values=np.prod(sizes))
    cells = [on_axis(np.arange(axis.cells), i, 2 * dim) for i, axis in enumerate(axes)]
    local = [on_axis(np.arange(axis.degree + 1), dim + i, 2 * dim) for i, axis in enumerate(axes)]
    chosen = numbers[tuple(axis.cell_unknowns[c, j] for axis, c, j in zip(axes, cells, local))]
    return chosen.reshape(-1, (axes[0].degree + 1) ** dim)


def assemble(blocks: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> sparse.csr_array:
    """Add up blocks (cells, i, j) at these rows (cells, i) and columns (cells, j). The index `size` is dropped."""
    i, j = np.broadcast_arrays(rows[:, :, None], columns[:, None])
    return sparse.csr_array((blocks.ravel(), (i.ravel(), j.ravel())), (size + 1, size + 1))[:-1, :-1]
