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


def lowest_occupations(levels: np.ndarray, particles: int, k: int, exclusive: bool) -> tuple[np.ndarray, np.ndarray]:
    """The k lowest sums of one level for each identical particle, and the ascending indices (k, particles) of those.

    If `exclusive`, no level is taken twice. The levels join one at a time, as the items do in a knapsack problem.

    >>> lowest_occupations(np.array([1.0, 4, 9]), 2, 2, exclusive=True)[1].tolist()
    [[0, 1], [0, 2]]
    """
    lowest: list[list] = [[(0.0, ())]] + [[] for _ in range(particles)]  # (sum, indices), by the number of particles
    # In descending order, each list is extended from one that has not yet been given the new level.
    numbers = range(particles, 0, -1) if exclusive else range(1, particles + 1)
    for index, level in enumerate(levels.tolist()):
        for n in numbers:
            extended = [(total + level, (*taken, index)) for total, taken in lowest[n - 1]]
            lowest[n] = sorted(lowest[n] + extended)[:k]
    sums, indices = zip(*lowest[-1])
    return np.array(sums), np.array(indices)
