"""Gauss rules on [−1, 1], and arrays of values on a product of lines."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse, special


@cache
def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of the Gauss–Legendre rule on [−1, 1]."""
    return special.roots_legendre(count)


def projection(count: int, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matrix from f on a finer rule to its least-squares polynomial at the nodes of `gauss(count)`.

    With these values in place of f's own, the Gauss rule integrates f times any polynomial of degree below `count`
    as the finer rule does. The fit is Σ (n + ½) P_n ∫ fP_n, with Legendre's polynomials P_n.
    """
    at_nodes = legendre.legvander(gauss(count)[0], count - 1)
    at_points = legendre.legvander(points, count - 1)
    return (at_nodes * (np.arange(count) + 0.5)) @ (at_points.T * weights)


def grid(lines: Sequence[np.ndarray]) -> np.ndarray:
    """All points (n, d) of the product of d lines. The last axis runs fastest."""
    return np.stack(np.meshgrid(*lines, indexing="ij", copy=False), -1).reshape(-1, len(lines))


def on_axis(vector: np.ndarray, axis: int, dim: int) -> np.ndarray:
    """A vector, shaped to broadcast along one of an array's last `dim` axes."""
    return vector.reshape(-1, *[1] * (dim - 1 - axis))


def along(matrix: Any, array: np.ndarray, axis: int) -> np.ndarray:
    """Apply a matrix, dense or sparse, to one axis of an array."""
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    if sparse.issparse(matrix):
        columns = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
        return np.moveaxis((matrix @ columns).reshape(-1, *before, *after), 0, axis)
    if not after:
        return (array.reshape(-1, array.shape[-1]) @ matrix.T).reshape(*before, -1)
    return (matrix @ array.reshape(-1, array.shape[axis], math.prod(after))).reshape(*before, -1, *after)


def along_each(matrices: Sequence[Any], array: np.ndarray) -> np.ndarray:
    """Apply one matrix to each of the array's last axes: their Kronecker product. None leaves an axis as it is."""
    for axis, matrix in enumerate(matrices, array.ndim - len(matrices)):
        if matrix is not None:
            array = along(matrix, array, axis)
    return array
