"""Reference levels of a lattice, H = Σ (−∂²/∂x_i² + w_i(x_i)) + Σ f(x_i) g(x_j). No solver imports this module.

The basis is products of one-site states. It grows by the products that lower the levels most in second-order
perturbation theory. What the remaining products would add corrects each level, and is also its uncertainty.
This needs the terms of the potential, which our solvers are never told.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg

from ritzlib.compendium.exact import Function
from ritzlib.numerics.sums import lowest_sums

_FIRST_SIZE = 1000  # products of the lowest energies, among which every low level has its leading terms
_GROWTH = 3  # of the basis, in one round
_LANCZOS_SIZE = 4000  # up to this size Lanczos searches afresh; larger bases improve the pairs that it found
_SPARE = 3  # levels that are watched too, since one may yet fall below the last
_SAFETY = 3  # a level may fall by this many times its correction
_ROUNDED_ZERO = 1e-10
_NEGLIGIBLE = 1e-5  # a smaller element of f ⊗ g leads only to products of a yet smaller amplitude
_RESIDUAL = 1e-4  # of a pair; the error of its eigenvalue goes as the square
_FLOOR = 1e-8  # relative; covers that error, the negligible elements and the highest one-site states
_LINE_POINTS = 81  # far more than the states that are kept


class Site(NamedTuple):
    """n orthonormal `states` (q, n) at even points `t` (q,), and −∂²/∂t² + w on them, the `hamiltonian` (n, n)."""

    t: np.ndarray
    states: np.ndarray
    hamiltonian: np.ndarray

    def matrix(self, f: Function) -> np.ndarray:
        """The matrix (n, n) of the multiplication by f."""
        return (self.states.T * f(self.t)) @ self.states


class Bond(NamedTuple):
    """The term strength · Σ f(x_i) g(x_j), over the pairs (f, g) of `factors`. The sites i and j differ."""

    i: int
    j: int
    strength: float
    factors: Sequence[tuple[Function, Function]]


def on_circle(w: Function, highest: int = 10) -> Site:
    """A site with the states 1, cos t, sin t, …, in which low trigonometric polynomials are sparse.

    w has the period 2π, and the wavenumbers go up to `highest`.

    >>> on_circle(np.zeros_like, 2).hamiltonian.diagonal()
    array([0., 1., 1., 4., 4.])
    """
    n = np.arange(2 * highest + 1)
    wavenumbers = (n + 1) // 2
    t = np.linspace(0, 2 * math.pi, 2 * len(n), endpoint=False)
    phases = np.outer(t, wavenumbers)
    states = np.where((n > 0) & (n % 2 == 0), np.sin(phases), np.cos(phases))
    states /= np.linalg.norm(states, axis=0)
    return Site(t, states, np.diag(wavenumbers**2.0) + (states.T * w(t)) @ states)


def on_line(w: Function, reach: float, count: int = 14) -> Site:
    """A site with its own lowest states, by sinc collocation.

    The `count` states must be negligible beyond ±`reach`.

    >>> on_line(np.square, reach=8, count=3).hamiltonian.diagonal().round(9)
    array([1., 3., 5.])
    """
    t, h = np.linspace(-reach, reach, _LINE_POINTS, retstep=True)
    steps = np.arange(1, _LINE_POINTS)
    kinetic = linalg.toeplitz(np.r_[math.pi**2 / 3, 2 * (-1.0) ** steps / steps**2]) / h**2
    energies, states = linalg.eigh(kinetic + np.diag(w(t)), subset_by_index=(0, count - 1))
    return Site(t, states, np.diag(energies))


def levels(sites: Sequence[Site], bonds: Sequence[Bond], k: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The k lowest levels (k,) with multiplicity, and their uncertainties (k,).

    There are two or more `sites`, with equally many states. The basis has at most `size` products, and a last round
    that would enlarge it by less than half is not taken.

    >>> sites = [on_line(np.square, reach=8)] * 2
    >>> values, uncertainty = levels(sites, [Bond(0, 1, 0.4, [(np.positive, np.positive)])], k=1, size=100)
    >>> values.round(6), bool(uncertainty[0] < 1e-6)  # √1.2 + √0.8
    (array([1.989872]), True)
    """
    H = _Hamiltonian(sites, bonds)
    kept = H.lowest_products(min(size, _FIRST_SIZE))
    start = np.zeros((len(kept), 0))
    while True:
        inside, outside, neighbours = H.columns(kept)
        if len(kept) <= _LANCZOS_SIZE:
            values, vectors = _lowest_pairs(inside, k + _SPARE)
        else:
            values, vectors = _refined_pairs(inside, start)
        second_order = (outside @ vectors) ** 2 / abs(H.diagonal(neighbours)[:, None] - values)  # Epstein and Nesbet's
        corrections, floor = second_order.sum(0), _FLOOR * abs(values).max()
        may_be_wanted = values - _SAFETY * corrections <= np.sort(values)[k - 1]
        room = min(size, _GROWTH * len(kept)) - len(kept)
        if room < len(kept) / 2 or corrections[may_be_wanted].max() < floor:
            break
        best = np.argsort(-second_order[:, may_be_wanted].sum(1))[:room]
        kept = np.r_[kept, neighbours[best]]
        start = np.pad(vectors, ((0, len(best)), (0, 0)))
    lowest = np.argsort(values - corrections)[:k]
    return (values - corrections)[lowest], corrections[lowest] + floor


class _Hamiltonian:
    """H on product states. A product is one integer, whose digits in base n are its quantum numbers."""

    def __init__(self, sites: Sequence[Site], bonds: Sequence[Bond]) -> None:
        self.one_site = [site.hamiltonian for site in sites]
        self.n = len(self.one_site[0])
        if self.n ** len(sites) > np.iinfo(np.int64).max:
            raise ValueError(f"{len(sites)} sites of {self.n} states each are too many for a pruned basis")
        self.place_values = self.n ** np.arange(len(sites), dtype=np.int64)
        self.terms = [([i], _pruned(h, _ROUNDED_ZERO)) for i, h in enumerate(self.one_site)]
        for i, j, strength, factors in bonds:
            products = [np.kron(sites[i].matrix(f), sites[j].matrix(g)) for f, g in factors]
            self.terms.append(([i, j], strength * _pruned(np.sum(products, axis=0), _NEGLIGIBLE)))

    def lowest_products(self, count: int) -> np.ndarray:
        """The `count` products with the lowest sums of one-site energies."""
        _, quantum_numbers = lowest_sums([h.diagonal() for h in self.one_site], count)
        return quantum_numbers @ self.place_values

    def diagonal(self, products: np.ndarray) -> np.ndarray:
        """⟨p|H|p⟩ for each product."""
        total = np.zeros(len(products))
        for sites, matrix in self.terms:
            if matrix.diagonal().any():
                total += matrix.diagonal()[self._local(products, sites)]
        return total

    def columns(self, kept: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
        """H's block (m, m) on the kept products, its block (m′, m) to their neighbours, and those neighbours (m′,)."""
        targets, sources, elements = [kept], [np.arange(len(kept))], [np.zeros(len(kept))]  # each reaches itself
        for sites, matrix in self.terms:
            local = self._local(kept, sites)
            entries = matrix[local].tocoo()
            contribution = self.place_values[sites] @ np.indices([self.n] * len(sites)).reshape(len(sites), -1)
            targets.append((kept - contribution[local])[entries.row] + contribution[entries.col])
            sources.append(entries.row)
            elements.append(entries.data)
        reached, rows = np.unique(np.concatenate(targets), return_inverse=True)
        block = sparse.csr_array((np.concatenate(elements), (rows, np.concatenate(sources))))
        inside = np.searchsorted(reached, kept)
        outside = np.delete(np.arange(len(reached)), inside)
        return block[inside], block[outside], reached[outside]

    def _local(self, products: np.ndarray, sites: list[int]) -> np.ndarray:
        """The row of each product in the matrix of a term on these sites."""
        quanta = [products // self.place_values[site] % self.n for site in sites]
        return np.ravel_multi_index(quanta, [self.n] * len(sites))


def _pruned(matrix: np.ndarray, least: float) -> sparse.csr_array:
    return sparse.csr_array(np.where(abs(matrix) > least, matrix, 0))


def _lowest_pairs(H: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos can miss a copy of a repeated eigenvalue, so the complement is searched until it holds no lower one."""
    rng = np.random.default_rng(0)
    below = (2 * H.diagonal().clip(0) - abs(H).sum(1)).min() - 1  # Gershgorin's bound; ARPACK cannot find a zero
    positive = H - below * sparse.eye_array(H.shape[0])
    tol = _RESIDUAL / (H.diagonal().min() - below)
    values, vectors = eigsh(positive, k, which="SA", v0=rng.normal(size=H.shape[0]), tol=tol)
    while True:
        rest = _deflated(positive, vectors, lift=values.max())
        (value,), vector = eigsh(rest, 1, which="SA", v0=rng.normal(size=H.shape[0]), tol=tol)
        highest = values.argmax()
        if value >= values[highest]:
            return values + below, vectors
        values[highest], vectors[:, highest] = value, vector[:, 0]


def _refined_pairs(H: sparse.csr_array, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs near these vectors. A block method keeps every copy, and gains from a good start."""
    preconditioner = sparse.diags_array(1 / (H.diagonal() - H.diagonal().min() + 1))
    return lobpcg(H, start, M=preconditioner, tol=_RESIDUAL, maxiter=200, largest=False)


def _deflated(H: sparse.csr_array, vectors: np.ndarray, lift: float) -> LinearOperator:
    """H, with the eigenvalues of these orthonormal eigenvectors raised by `lift`."""
    return LinearOperator(H.shape, lambda v: H @ v + lift * (vectors @ (v @ vectors)), dtype=float)
