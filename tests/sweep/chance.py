"""The random choices that the families share."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from tests.sweep.galerkin import DIRICHLET, NEUMANN, PERIODIC, Walls

T = TypeVar("T")


def pick(rng: Generator, options: Sequence[T]) -> T:
    """One of the options. Listing one twice makes it twice as likely."""
    return options[int(rng.integers(len(options)))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def signed(rng: Generator, low: float, high: float) -> float:
    """A log-uniform size with either sign."""
    return pick(rng, (-1, 1)) * log_uniform(rng, low, high)


def some_k(rng: Generator, most: int = 200) -> int:
    """Below 12 nine times in ten, and otherwise log-uniform up to `most`."""
    if most > 12 and rng.random() < 0.1:
        return round(log_uniform(rng, 12, most))
    return int(rng.integers(1, min(most, 11) + 1))


def some_wall(rng: Generator) -> float:
    """α: Dirichlet, Neumann, or Robin of either sign."""
    return pick(rng, (DIRICHLET, DIRICHLET, NEUMANN, log_uniform(rng, 0.1, 1e3), -log_uniform(rng, 0.1, 20)))


def some_walls(rng: Generator) -> Walls:
    """The two ends of an axis: Dirichlet, periodic, alike, or each its own."""
    first, second = some_wall(rng), some_wall(rng)
    options: list[Walls] = [(DIRICHLET, DIRICHLET), PERIODIC, (first, first), (first, second), (first, second)]
    return pick(rng, options)


def some_rotation(rng: Generator, dim: int) -> np.ndarray:
    """An orthogonal matrix (dim, dim)."""
    return np.linalg.qr(rng.normal(size=(dim, dim))).Q
