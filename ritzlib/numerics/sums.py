"""The bottom of a separable spectrum, in which each eigenvalue is a sum of one level from each axis."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def lowest_sums(levels: Iterable[ArrayLike], k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k lowest sums Σ levels[i][n_i], ascending, as (k,), and the indices n (k, d) that give them.

    The d axes may have different numbers of levels, in any order. If they make fewer than k sums, all are returned.
    The axes join one at a time, since each of the k lowest sums extends one of the k lowest over the earlier axes.

    >>> sums, indices = lowest_sums([[1, 4, 9], [1, 3, 5]], 3)
    >>> sums.tolist(), indices.tolist()
    ([2.0, 4.0, 5.0], [[0, 0], [0, 1], [1, 0]])
    """
    sums = np.zeros(1)
    indices = np.zeros((1, 0), dtype=int)
    for axis in levels:
        candidates = np.add.outer(sums, axis)
        lowest = np.argsort(candidates, axis=None, kind="stable")[:k]
        earlier, n = np.unravel_index(lowest, candidates.shape)
        sums = candidates[earlier, n]
        indices = np.column_stack([indices[earlier], n])
    return sums, indices
