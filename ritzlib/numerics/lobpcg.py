"""The lowest solutions of Kc = λMc, for matrices that can only be applied: LOBPCG (Knyazev, 2001)."""

from collections.abc import Callable

import numpy as np
import torch

from ritzlib.numerics.forms import rayleigh_ritz

Operator = Callable[[np.ndarray], np.ndarray]  # from rows (m, n) to rows (m, n)
DEPENDENT = 1e-9  # directions with less mass than this, relatively, are left out
LEAST_MASS = 1e-280  # and so is a function with less: that is underflow, or rounding that may even be negative


def ritz_pairs(K: np.ndarray, M: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Ritz values (r,), ascending, and their coefficients as rows (r, m), of m nearly dependent functions."""
    kept = M.diagonal() > LEAST_MASS
    block = np.ix_(kept, kept)
    values, vectors = rayleigh_ritz(torch.from_numpy(K[block]), torch.from_numpy(M[block]), DEPENDENT)
    coefficients = np.zeros((len(values), len(M)))
    coefficients[:, kept] = vectors.numpy().T
    return values.numpy(), coefficients


class Lobpcg:
    """Each step is a Rayleigh–Ritz solve over the vectors, their preconditioned residuals, and their last directions.

    T is the preconditioner, near (K − σM)⁻¹ for a σ below the spectrum. `errors` is rᵀTr for each residual r, as of its
    last step: about how far each of the `values` can still fall.

    >>> K = np.diag(np.arange(1.0, 21))
    >>> solver = Lobpcg(lambda c: c @ K, np.copy, lambda r: r / K.diagonal(), np.ones((1, 20)))
    >>> for _ in range(12):
    ...     solver.step(np.array([True]))
    >>> solver.values.round(9)
    array([1.])
    """

    def __init__(self, K: Operator, M: Operator, T: Operator, start: np.ndarray) -> None:
        self.K, self.M, self.T = K, M, T
        block = self._with_images(start)
        self.values, coefficients = _block_pairs(block)
        self.block = coefficients @ block
        self.directions = block[:, :0]  # of the last step
        self.errors = np.full(len(self.values), np.inf)

    @property
    def vectors(self) -> np.ndarray:
        return self.block[0]

    def step(self, active: np.ndarray) -> None:
        """Improve all the vectors, from the residuals of the `active` ones."""
        c, Kc, Mc = self.block
        residuals = Kc[active] - self.values[active, None] * Mc[active]
        corrections = self.T(residuals)
        self.errors[active] = abs(np.einsum("ij,ij->i", residuals, corrections))
        corrections -= (corrections @ Mc.T) @ c
        search = np.concatenate([self.block, self._with_images(corrections), self.directions], 1)
        self.values, coefficients = (part[: len(c)] for part in _block_pairs(search))
        self.block = coefficients @ search
        self.directions = coefficients[active, len(c) :] @ search[:, len(c) :]

    def _with_images(self, vectors: np.ndarray) -> np.ndarray:
        """A block (3, m, n) of c, Kc and Mc."""
        return np.stack([vectors, self.K(vectors), self.M(vectors)])


def _block_pairs(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    c, Kc, Mc = block
    return ritz_pairs(c @ Kc.T, c @ Mc.T)
